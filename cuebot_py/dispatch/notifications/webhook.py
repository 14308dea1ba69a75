"""Posts JSON to a webhook. Apprise would wrap it in keys of its own, so this does without."""

import base64
import http.client
import json
import math
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

from cuebot_py.dispatch.notifications.errors import Undelivered

_CALL_SECONDS = 10
_LONGEST_PAUSE = 60
_ABOUT_THE_MESSAGE = (400, 409, 413, 422, 500)
"""The statuses with which a receiver that works may answer a post that it cannot handle."""
_ABOUT_THE_RECEIVER = (429, 502, 503, 504)
"""Those that say that it can take no post just now."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an error, since urllib would follow it without the post's body."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


def post(
    url: str, body: Mapping[str, object], *, is_farms: bool = False, is_set_aside: bool = False
) -> None:
    """Posts once, and raises `Undelivered` unless the answer is a success.

    The farm's own webhook was released with three tries for each event, so its receiver may act on
    a post and then redirect or answer late, or may refuse some events with any status.
    """
    try:
        request = _request(url, json.dumps(body, default=datetime.isoformat).encode())
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_CALL_SECONDS).close()
    except urllib.error.HTTPError as answer:
        answer.close()
        if HTTPStatus.MULTIPLE_CHOICES <= answer.code < HTTPStatus.BAD_REQUEST:
            trouble = "it redirects, which is not followed. Give its new URL"
            raise Undelivered(trouble, final=is_farms) from None
        raise _refusal(answer, is_farms) from None
    except urllib.error.URLError as error:
        cause = getattr(error.reason, "strerror", None) or error.reason
        raise Undelivered(f"it cannot be reached: {cause}") from None
    except TimeoutError:
        trouble = f"it did not answer within {_CALL_SECONDS} s"
        raise Undelivered(trouble, refused=True, final=is_farms and is_set_aside) from None
    except (OSError, http.client.HTTPException):
        raise Undelivered("it hung up, or did not answer in HTTP", refused=True) from None
    except ValueError:
        raise Undelivered("its URL has no valid host name") from None


def _request(url: str, data: bytes) -> urllib.request.Request:
    headers = {"Content-Type": "application/json"}
    login, _, _ = urlsplit(url).netloc.rpartition("@")
    if login:
        url = url.replace(f"{login}@", "", 1)
        pair = unquote(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return urllib.request.Request(url, data, headers)


def _refusal(answer: urllib.error.HTTPError, is_farms: bool) -> Undelivered:
    code = answer.code
    # The receiver's own words are left out, since they may repeat the URL.
    return Undelivered(
        f"it answered {code} {http.client.responses.get(code, '')}".strip(),
        refused=code not in _ABOUT_THE_RECEIVER if is_farms else code in _ABOUT_THE_MESSAGE,
        pause=_seconds_asked(answer.headers.get("Retry-After", "")),
    )


def _seconds_asked(retry_after: str) -> int:
    """Reads a Retry-After header, which has a number of seconds or a date."""
    seconds = 0
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdigit():
            seconds = int(retry_after)
        else:
            seconds = math.ceil(parsedate_to_datetime(retry_after).timestamp() - time.time())
    return min(seconds, _LONGEST_PAUSE)
