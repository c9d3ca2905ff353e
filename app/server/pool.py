"""Pools of worker processes. Unlike a thread, a process can be terminated in the middle of an operation."""

import asyncio
import os
from collections.abc import Callable
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool

import anyio
from anyio import to_thread
from pebble import ProcessExpired, ProcessPool

from ..startup import prepare_process_context
from .errors import ServerBusyError
from .jobs import initialize_worker

GRACE_SECONDS = 0.5
"""How long a canceled call may continue. The page aborts a request at each keystroke, and a restart costs more."""
_TERMINATION_TIMEOUT_SECONDS = 5
_STARTUP_TIMEOUT_SECONDS = 60


class _Worker:
    """One process, in a Pebble pool of its own: a crash can leave the pipe and locks of a shared pool unusable."""

    def __init__(self) -> None:
        self._pool: ProcessPool | None = None
        self._is_ready = False

    async def run[*Arguments, Result](self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        try:
            if not (self._is_ready and self._pool and self._pool.active):
                await to_thread.run_sync(self._start)
            pool = self._pool
            assert pool
            future = pool.schedule(function, arguments)
            result = asyncio.wrap_future(future)
            try:
                while not (await asyncio.wait([result], timeout=1))[0]:
                    if not pool.active:  # one of its threads has died, such as from a MemoryError
                        raise BrokenProcessPool
                return result.result()
            finally:
                if not future.done() and pool.active:
                    with anyio.CancelScope(shield=True):
                        await to_thread.run_sync(self._abort, future)
        except (ProcessExpired, BrokenProcessPool) as error:
            await to_thread.run_sync(self.stop)
            raise ServerBusyError from error

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.stop()  # type: ignore[no-untyped-call]
            pool.join()

    def _start(self) -> None:
        """Block until the process accepts calls, so that a canceled request never interrupts its initialization."""
        if not (self._pool and self._pool.active):
            self.stop()
            self._pool = ProcessPool(1, initializer=initialize_worker, context=prepare_process_context())
        self._pool.schedule(os.getpid).result(_STARTUP_TIMEOUT_SECONDS)
        self._is_ready = True

    def _abort[Result](self, future: futures.Future[Result]) -> None:
        if futures.wait([future], GRACE_SECONDS).not_done and future.cancel():
            self._is_ready = False
            futures.wait([future], _TERMINATION_TIMEOUT_SECONDS)


class WorkerPool:
    """Runs calls in `size` processes, in order of arrival. A process starts when it is first needed."""

    def __init__(self, size: int, max_queue_length: int) -> None:
        self._idle_workers = [_Worker() for _ in range(size)]
        """A stack, so that consecutive calls reach the process that has their plan cached."""
        self._size, self._max_queue_length = size, max_queue_length
        self._semaphore = anyio.Semaphore(size, fast_acquire=True)

    def check_capacity(self) -> None:
        """Raise ServerBusyError if `max_queue_length` calls are already waiting."""
        if self._semaphore.statistics().tasks_waiting >= self._max_queue_length:
            raise ServerBusyError

    async def run[*Arguments, Result](self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Return `function(*arguments)`, computed in a worker process.

        Cancellation removes a waiting call from the queue, and terminates a running one after GRACE_SECONDS.
        Raises ServerBusyError if the process dies.
        """
        async with self._semaphore:
            worker = self._idle_workers.pop()
            try:
                return await worker.run(function, *arguments)
            finally:
                self._idle_workers.append(worker)

    async def start(self) -> None:
        """Start every process before it is needed."""
        await asyncio.gather(*(self.run(os.getpid) for _ in range(self._size)))

    async def stop(self) -> None:
        """Wait for the running calls, then terminate every process."""
        for _ in range(self._size):
            await self._semaphore.acquire()
        await asyncio.gather(*(to_thread.run_sync(worker.stop) for worker in self._idle_workers))
        for _ in range(self._size):
            self._semaphore.release()
