"""The routes by which a browser signs in and out."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from cuebot_py.service.access import CALLER
from cuebot_py.service.sessions import SESSION_LIFETIME
from cuebot_py.web.gate import require_own_page
from cuebot_py.web.site import TheSite, as_json

router = APIRouter()


@router.post("/sign-in")
async def sign_in(
    site: TheSite,
    request: Request,
    token: Annotated[str, Body()] = "",
    link: Annotated[str, Body()] = "",
) -> Response:
    """Begins a session with a token, or with the secret of a one-time link."""
    require_own_page(request)
    site.service.dispatcher.require_leading()
    sessions = site.service.sessions
    caller = await (sessions.use_link(link) if link else site.authenticator.authenticate(token))
    site.quotas.charge(caller.digest)
    CALLER.set(caller)
    response = await who_is_signed_in()
    response.set_cookie(
        site.cookie_name(request),
        await sessions.begin(),
        max_age=int(SESSION_LIFETIME.total_seconds()),
        secure=site.address_for(request).startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return response


@router.get("/session")
async def who_is_signed_in() -> Response:
    """Tells the page whose jobs are "mine", and which buttons to show."""
    caller = CALLER.get()
    rights = {"may_change": caller.may_call("PauseJob"), "confined_to": caller.confined_to}
    login = caller.token.user or caller.login or None
    return as_json({"name": caller.name, "login": login, "role": caller.token.role, **rights})


@router.delete("/session")
async def sign_out(site: TheSite, request: Request) -> Response:
    await site.service.sessions.end()
    response = as_json(None)
    response.delete_cookie(site.cookie_name(request))
    return response
