"""Sends plain text to Slack, Teams or email, through Apprise."""

import logging
import re
from typing import TYPE_CHECKING

from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.dispatch.notifications.wording import Message
from cuefarm.model.targets import Target, malformed

if TYPE_CHECKING:
    from apprise import NotifyBase, NotifyLogEntry

_CALL_SECONDS = 10
_SERVICES = {"slack": "NotifySlack", "teams": "NotifyWorkflows", "email": "NotifyEmail"}
_SOCKET_ERROR = "Socket Exception: "
_CAUSE = re.compile(r"(?<=\d\] )[\w ]+|certificate verify failed|timed out")
"""The words that matter in an error of `requests`, which also has the URL's path."""
_LONGEST_TROUBLE = 300

# Both log whole URLs, and those are secrets.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False
    logging.getLogger(_library).addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)  # at which it says why a connection failed


def service_for(target: Target) -> "NotifyBase":
    """Has Apprise read a target's URL, which calls nothing. Raises `InvalidInput` if it cannot."""
    import apprise  # only now, since it would slow every start

    # With a time limit of its own, Apprise sends from a small pool of threads. Servers that hang
    # would fill that, and delay both the other targets and the dispatcher's exit.
    asset = apprise.AppriseAsset(
        async_mode=False, service_timeout=0, http_redirects=False, interpret_emojis=False
    )
    asset.app_id = "Cuefarm"
    try:
        service = apprise.Apprise.instantiate(target.url, asset)
    except ValueError:
        service = None
    if service is None or type(service).__name__ != _SERVICES[target.kind]:
        raise malformed(target.kind)
    if getattr(service, "invalid_targets", None):  # which it would leave out without a word
        raise malformed(target.kind)
    service.socket_connect_timeout = max(service.socket_connect_timeout, _CALL_SECONDS)
    service.socket_read_timeout = max(service.socket_read_timeout, _CALL_SECONDS)
    return service


def send(target: Target, message: Message) -> None:
    """Sends once, and raises `Undelivered` unless every recipient has it."""
    import apprise

    service, logged = service_for(target), list["NotifyLogEntry"]()
    # Apprise escapes a body for each service, and not every title. So only mail gets one.
    title = message.subject.replace("=?", "= ?") if target.kind == "email" else ""
    body = re.sub("\n+", "\n\n", message.text) if target.kind == "teams" else message.text
    with apprise.Apprise(service).notify(
        body,
        title,
        notify_type=apprise.NotifyType.WARNING if message.is_bad else apprise.NotifyType.INFO,
        body_format=apprise.NotifyFormat.TEXT,
        log_callback=lambda entry, _: logged.append(entry),
        log_level=logging.DEBUG,
    ) as result:
        if result:
            return
    trouble = _trouble(target, logged)
    if service.password:
        trouble = trouble.replace(service.password, "...")
    some_have_it = any(x.message.startswith(("Sent ", "SMTP recipient ")) for x in logged)
    raise Undelivered(" ".join(trouble.split())[:_LONGEST_TROUBLE], final=some_have_it)


def _trouble(target: Target, logged: "list[NotifyLogEntry]") -> str:
    """Words a failure from Apprise's log, which is all that it tells of one."""
    warnings = [x.message for x in logged if x.level in ("WARNING", "ERROR")]
    errors = [x.message for x in logged if x.message.startswith(_SOCKET_ERROR)]
    if target.kind == "email":
        causes = [error.removeprefix(_SOCKET_ERROR) for error in errors]
    else:
        causes = [cause for error in errors for cause in _CAUSE.findall(error)]
    return ": ".join(x.rstrip(".") for x in warnings[:1] + causes[:1]) or "Apprise gave no reason"
