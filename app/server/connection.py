"""Reading from and writing to clients, so that a slow client holds only memory that the server can reclaim."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from anyio.lowlevel import checkpoint
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

from ...engine.common.messages import create_message
from .errors import HttpError, HttpErrorCode, ServerBusyError
from .serialization import EncodedResponse

CHUNK_BYTES = 256_000
"""The unit of progress: a client is stalled for as long as it takes to transfer one chunk."""
EVICTION_SECONDS = 1
"""When the buffer is full, a client that has been stalled for this long is disconnected."""


class BufferBudget:
    """Bounds the total size of the request bodies, unsent responses and training states in the server process."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._sizes: dict[Connection, int] = {}
        self._total_bytes = 0

    def resize(self, connection: Connection, size: int) -> None:
        """Record that `connection` holds `size` bytes, evicting stalled connections if the budget is exceeded.

        Raises ServerBusyError if that frees too little, unless `size` is small or a stream has already started.
        """
        self.release(connection)
        if self._total_bytes + size > self._max_bytes:
            for other in sorted(self._sizes, key=lambda other: other.stalled_since):
                if self._total_bytes + size <= self._max_bytes or not other.evict():
                    break
                self.release(other)
        can_refuse = size > CHUNK_BYTES and self._total_bytes > 0 and not connection.has_response_started
        if can_refuse and self._total_bytes + size > self._max_bytes:
            raise ServerBusyError
        self._sizes[connection] = size
        self._total_bytes += size

    def release(self, connection: Connection) -> None:
        """Record that `connection` holds nothing."""
        self._total_bytes -= self._sizes.pop(connection, 0)


class Connection:
    """The I/O of one request. Every wait for the client has a timeout, which `evict` can bring forward."""

    def __init__(self, receive: Receive, send: Send, stall_seconds: float) -> None:
        self._receive, self._send, self._stall_seconds = receive, send, stall_seconds
        self._wait_scope: anyio.CancelScope | None = None
        self.stalled_since = math.inf
        """When the current wait for the client began; ∞ if the server is not waiting for it."""
        self.has_response_started = False

    def evict(self) -> bool:
        """Time the client out now if it has been stalled for EVICTION_SECONDS, and return whether it has."""
        if self._wait_scope is None or anyio.current_time() - self.stalled_since < EVICTION_SECONDS:
            return False
        self._wait_scope.cancel()
        return True

    async def receive_chunk(self) -> tuple[bytes, bool]:
        """Return the next CHUNK_BYTES or more of the request body, and whether more follows."""
        chunk, has_more = bytearray(), True
        with self._limit_wait():
            while has_more and len(chunk) < CHUNK_BYTES:
                message = await self._receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunk += message.get("body", b"")
                has_more = message.get("more_body", False)
        return bytes(chunk), has_more

    async def wait_for_disconnect(self) -> None:
        """Return when the client disconnects. The request body must have been read."""
        await self._receive()

    async def send_response(self, response: EncodedResponse) -> None:
        """Send `response`, or the next part of a stream."""
        body, is_complete = response.body, not response.state
        if not self.has_response_started:
            self.has_response_started = True
            headers = {**response.headers, "Content-Length": str(len(body))} if is_complete else response.headers
            with self._limit_wait():
                await self._send(
                    {"type": "http.response.start", "status": response.status, "headers": Headers(headers).raw}
                )
        # The ASGI server accepts a chunk only when the previous one has left, so it buffers little of its own.
        for start in range(0, len(body), CHUNK_BYTES):
            end = start + CHUNK_BYTES
            has_more = end < len(body) or not is_complete
            with self._limit_wait():
                await self._send({"type": "http.response.body", "body": body[start:end], "more_body": has_more})
            if has_more:
                await checkpoint()  # a send that does not block does not yield to other requests

    @contextmanager
    def _limit_wait(self) -> Iterator[None]:
        self.stalled_since = anyio.current_time()
        try:
            with anyio.move_on_after(self._stall_seconds) as scope:
                self._wait_scope = scope
                yield
        finally:
            self._wait_scope, self.stalled_since = None, math.inf
        if scope.cancel_called:
            message = create_message("The request body arrived too slowly. Check the connection and try again.")
            raise HttpError(408, HttpErrorCode.REQUEST_TIMEOUT, message, headers={"Connection": "close"})
