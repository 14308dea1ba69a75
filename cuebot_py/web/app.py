"""Puts the API and the page together, as one application."""

import importlib.metadata
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.quotas import Quotas
from cuebot_py.service.service import Service
from cuebot_py.web.api import changes, commands, files, queries
from cuebot_py.web.api.description import describe, refuse_unknown_parameters
from cuebot_py.web.gate import Gate
from cuebot_py.web.page import live, sign_in
from cuebot_py.web.problems import answer_failure
from cuebot_py.web.site import Site, TheSite, as_json
from cuefarm.errors import Error

_STATIC = Path(__file__).parent / "page" / "static"

_open_routes = APIRouter()


def web_app(
    service: Service, authenticator: Authenticator, quotas: Quotas, address: str | None
) -> ASGIApp:
    """Serves the application from a service. `address` is where a proxy offers it, if one does."""
    app = application()
    app.state.site = site = Site(service, authenticator, quotas, address)
    app.state.feeds, app.state.live = changes.feeds_of(service), live.LiveViews(service)
    return Gate(app, site)


def application() -> FastAPI:
    """Makes the routes and their description."""
    failures = Error, RequestValidationError, HTTPException, Exception
    app = FastAPI(
        title="Cuefarm",
        version=importlib.metadata.version("cuefarm"),
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # both of these would load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(failures, answer_failure),
    )
    strictly = [Depends(refuse_unknown_parameters)]
    for router in (queries.router, commands.router, files.router, changes.router, _open_routes):
        app.include_router(router, prefix="/api/v1", dependencies=strictly)
    for router in (sign_in.router, live.router):
        app.include_router(router, prefix="/page", include_in_schema=False)
    app.add_api_route("/", _index, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))
    describe(app)
    return app


@_open_routes.get("/ready", response_model=bool, openapi_extra={"security": []})
async def is_ready(site: TheSite) -> Response:
    """Answers 200 if this dispatcher leads, and 503 if not. It needs no token."""
    site.service.dispatcher.require_leading()
    return as_json(True)


async def _index() -> Response:
    return FileResponse(_STATIC / "index.html")
