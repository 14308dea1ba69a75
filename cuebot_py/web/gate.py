"""What every request passes through: it is admitted or refused, before its body is read."""

from http import HTTPStatus

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cuebot_py.service.access import CALLER, Caller
from cuebot_py.service.sessions import SESSION_ENDED
from cuebot_py.web.problems import refusal
from cuebot_py.web.site import Site
from cuefarm.errors import Error, Forbidden, Unauthorized
from cuefarm.wire.transport import MAX_REQUEST_BYTES, status_of

_GUARDED = "/api/", "/page/"
_OPEN = "/api/v1/openapi.json", "/api/v1/ready", "/page/sign-in"
_MOST_OPEN_BYTES = 1024
_PAGE_HEADER = "Cuefarm-Page"
"""The page sends it. Another site cannot, since we allow no request across origins."""
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    """Checks a request's token or session and its rate, as gRPC's guard does, and its size.

    The service checks the role.
    """

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        is_guarded = path.startswith(_GUARDED) and path not in _OPEN

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store" if is_guarded else "no-cache")
            await send(message)

        app: ASGIApp | Response = self._app
        try:
            if is_guarded:
                CALLER.set(await self._admit(request))
        except Error as error:
            self._site.service.dispatcher.counters.refusals.labels(
                status_of(error).name.lower()
            ).inc()
            app = refusal(error)
        most = MAX_REQUEST_BYTES if is_guarded else _MOST_OPEN_BYTES
        await app(scope, _limited(receive, most), send_with_headers)

    async def _admit(self, request: Request) -> Caller:
        site = self._site
        site.service.dispatcher.require_leading()
        if (authorization := request.headers.get("Authorization", "")).lower()[:7] == "bearer ":
            caller = await site.authenticator.authenticate(authorization[7:].strip())
        elif secret := request.cookies.get(site.cookie_name(request)):
            require_own_page(request)
            caller = await site.service.sessions.caller_in(secret)
        elif _PAGE_HEADER in request.headers:
            raise Unauthorized(SESSION_ENDED)
        else:
            raise Unauthorized("The request has no token. Send `Authorization: Bearer TOKEN`.")
        site.quotas.charge(caller.digest)
        return caller


def require_own_page(request: Request) -> None:
    """Refuses a request that another site has had the browser make."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_foreign or not (request.method == "GET" or _PAGE_HEADER in request.headers):
        raise Forbidden("A session serves only the farm's own page. Send a token instead.")


def require_token(deed: str) -> None:
    """Refuses a session what the page never does, since browsers share a cookie among ports."""
    if CALLER.get().session:
        raise Forbidden(f"A session of the page may not {deed}. Send a token instead.")


def _limited(receive: Receive, most: int) -> Receive:
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > most:
            detail = f"The request is over {most:,} bytes. Split it."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
        return message

    return receive_within_limit
