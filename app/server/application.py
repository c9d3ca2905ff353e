"""The application factory."""

from functools import cache

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from . import pages
from .compression import RemoteGZipMiddleware
from .errors import HttpError
from .headers import SecurityHeadersMiddleware
from .openapi import create_openapi_document
from .routes import create_routes, handle_error
from .scheduler import Scheduler
from .settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """Return the ASGI application, with worker pools of its own. `settings` defaults to the environment's."""
    settings = settings or Settings()
    scheduler = Scheduler(settings)
    app = FastAPI(
        redirect_slashes=False,  # a redirect would lose the path prefix of a proxy
        openapi_url=None,
        middleware=[Middleware(SecurityHeadersMiddleware), Middleware(RemoteGZipMiddleware)],
        exception_handlers={HttpError: handle_error, HTTPException: handle_error},
        lifespan=lambda _: scheduler.manage_workers(),
    )
    app.openapi = cache(create_openapi_document)  # type: ignore[method-assign]
    app.router.routes.extend(create_routes(settings, scheduler))
    app.include_router(pages.router)
    pages.mount_files(app)
    return app
