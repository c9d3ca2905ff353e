"""The headers of every response."""

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Plotly writes inline styles, and exports images through data: and blob: URLs.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'"
)
SECURITY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Permissions-Policy": "camera=(), microphone=(), geolocation=()",
    # Browsers revalidate each file, and mostly get 304, so an upgrade never mixes old files with new.
    "Cache-Control": "no-cache",
}


class SecurityHeadersMiddleware:
    """Adds the headers. Other sites may frame only a page whose query has `embed`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_embedded = "embed" in QueryParams(scope["query_string"])
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                headers["Content-Security-Policy"] = (
                    CONTENT_SECURITY_POLICY if is_embedded else f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'self'"
                )
            await send(message)

        await self.app(scope, receive, send_with_headers)
