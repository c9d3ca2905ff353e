"""Response compression, which saves time over a network but not over loopback."""

from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


def is_gzip_enabled(scope: Scope) -> bool:
    """Return whether the client of `scope` is remote and accepts gzip."""
    host, _ = scope.get("client") or ("", 0)
    is_local = host == "::1" or host.startswith("127.")
    return not is_local and "gzip" in Headers(scope=scope).get("accept-encoding", "")


class RemoteGZipMiddleware:
    """Compresses a response if `is_gzip_enabled`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        # On numeric data, higher levels take ten times as long to save a few percent.
        self.gzip_app = GZipMiddleware(app, minimum_size=1000, compresslevel=1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.gzip_app if scope["type"] == "http" and is_gzip_enabled(scope) else self.app
        await app(scope, receive, send)
