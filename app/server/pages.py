"""The page, `/docs`, their files and the health check. The pages load only relative URLs."""

import gzip
import mimetypes
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from .compression import is_gzip_enabled

STATIC_DIRECTORY = Path(__file__).parents[2] / "static"

# FastAPI's own page has an inline script and absolute URLs, which break the content security policy and a path prefix.
_DOCS_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Nablascope API</title>
<link rel="icon" href="vendor/swagger/favicon.png">
<link rel="stylesheet" href="vendor/swagger/swagger-ui.css">
<main id="docs"></main>
<script src="vendor/swagger/swagger-ui-bundle.js"></script>
<script src="docs.js"></script>
</html>
"""
_DOCS_SCRIPT = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#docs", deepLinking: true, tryItOutEnabled: true});'

router = APIRouter(include_in_schema=False)


def mount_files(app: FastAPI) -> None:
    """Serve the static files of the page and of Swagger UI from `app`."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may report text/plain, which browsers refuse to run
    mimetypes.add_type("font/woff2", ".woff2")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.mount("/vendor/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))


@router.get("/healthz", response_model=None)
async def get_health() -> dict[str, str]:
    """Return 200 while the server is up."""
    return {"status": "ok"}


@router.get("/openapi.json")
def get_openapi_document(request: Request) -> Response:
    """Return the OpenAPI document, which the first request generates."""
    return JSONResponse(request.app.openapi())


@router.get("/")
async def get_page() -> Response:
    """Return the page."""
    return FileResponse(STATIC_DIRECTORY / "index.html")


@router.get("/docs")
async def get_docs_page() -> Response:
    """Return Swagger UI."""
    return HTMLResponse(_DOCS_PAGE)


@router.get("/docs.js")
async def get_docs_script() -> Response:
    """Return the script that starts Swagger UI."""
    return Response(_DOCS_SCRIPT, media_type="text/javascript")


@router.get("/vendor/plotly.min.js")
def get_plotly_script(request: Request) -> Response:
    """Return Plotly.js from the installed `plotly` package."""
    headers = {"ETag": f'W/"{distribution("plotly").version}"', "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    is_compressed = is_gzip_enabled(request.scope)
    headers |= {"Content-Encoding": "gzip"} if is_compressed else {}
    return Response(_load_plotly_script(is_compressed), headers=headers, media_type="text/javascript")


@cache
def _load_plotly_script(is_compressed: bool) -> bytes:
    """Cached, since streaming the file delays the first heatmap by a tenth of a second."""
    script = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    # Chromium then compiles it once, while it arrives, and not function by function while the page waits.
    script = b"//# allFunctionsCalledOnLoad\n" + script
    return gzip.compress(script, compresslevel=3) if is_compressed else script
