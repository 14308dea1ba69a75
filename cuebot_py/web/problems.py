"""Answers every failure with problem details, as RFC 9457 describes them."""

import json
from dataclasses import asdict, dataclass
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cuefarm import errors

MEDIA_TYPE = "application/problem+json"

_LONGEST_DETAIL = 4000
_STATUSES = {
    errors.InvalidInput: HTTPStatus.BAD_REQUEST,
    errors.Unauthorized: HTTPStatus.UNAUTHORIZED,
    errors.Forbidden: HTTPStatus.FORBIDDEN,
    errors.NotFound: HTTPStatus.NOT_FOUND,
    errors.Refused: HTTPStatus.CONFLICT,
    errors.Overloaded: HTTPStatus.TOO_MANY_REQUESTS,
    errors.NotReady: HTTPStatus.SERVICE_UNAVAILABLE,
    errors.Unreachable: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}
_SEE_THE_LIST = "/api/v1/openapi.json lists the routes."


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a request failed. `code`, `field` and `layer` are those of Cuefarm's errors."""

    title: str
    status: int
    detail: str
    code: str
    field: str | None
    layer: str | None


def problem_of(error: errors.Error, status: HTTPStatus | None = None) -> Problem:
    status = status or _STATUSES.get(type(error), HTTPStatus.INTERNAL_SERVER_ERROR)
    detail = str(error)[:_LONGEST_DETAIL]
    return Problem(status.phrase, status.value, detail, error.code, error.field, error.layer)


def refusal(error: errors.Error, status: HTTPStatus | None = None) -> Response:
    problem = problem_of(error, status)
    body = json.dumps({"type": "about:blank", **asdict(problem)})
    return Response(body, problem.status, _HEADERS.get(HTTPStatus(problem.status)), MEDIA_TYPE)


async def answer_failure(request: Request, failure: Exception) -> Response:
    """Handles our own errors, the framework's, and bugs, which uvicorn then logs."""
    if isinstance(failure, errors.Error):
        return refusal(failure)
    if isinstance(failure, RequestValidationError):
        return refusal(_as_invalid_input(failure))
    if not isinstance(failure, HTTPException):
        return refusal(errors.Error("The server failed on this request. Its log has the cause."))
    status = HTTPStatus(failure.status_code)
    error: errors.Error = errors.InvalidInput(failure.detail)
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        error = errors.NotFound(f"There is no {request.method} for this path. {_SEE_THE_LIST}")
    response = refusal(error, status)
    response.headers.update(failure.headers or {})
    return response


def _as_invalid_input(failure: RequestValidationError) -> errors.InvalidInput:
    first = failure.errors()[0]
    place, *inside = first["loc"]
    if first["type"] == "json_invalid" or not inside:
        remedy = "Send one, with Content-Type: application/json."
        return errors.InvalidInput(f"The {place} is not a JSON object. {remedy}")
    field = str(inside[0])
    return errors.InvalidInput(
        f"{field!r:.60} in the {place} is not valid: {first['msg']}.", field=field[:60]
    )
