"""The web application, configured by the environment. For uvicorn, it is `nablascope.app.main:app`."""

from .server.application import create_app
from .server.limits import ServerLimits
from .server.settings import Settings

__all__ = ["ServerLimits", "Settings", "app", "create_app"]

app = create_app()
