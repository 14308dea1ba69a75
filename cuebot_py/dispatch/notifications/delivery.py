"""Turns events into the one message that a kind of target takes, and sends it."""

import html
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from cuebot_py.dispatch.notifications import chat_and_mail, webhook
from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.dispatch.notifications.links import WebPage
from cuebot_py.dispatch.notifications.wording import FailuresOf, link_of, message_for
from cuebot_py.store.outbox import Notification
from cuefarm.errors import InvalidInput
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.targets import FARM_WEBHOOK, Target


def check(target: Target) -> None:
    """Raises `InvalidInput` if nothing could be sent to a target's URL. It calls no server."""
    if target.kind != "webhook":
        chat_and_mail.service_for(target)


def deliver(
    target: Target,
    batch: Sequence[Notification],
    failures_of: FailuresOf,
    page: WebPage | None = None,
) -> None:
    """Sends one message, or raises `Undelivered`. The farm's own webhook takes a single event."""
    if target.name == FARM_WEBHOOK:
        [(entry, _, is_set_aside)] = batch
        body = asdict(entry) | {"text": _for_chat(entry.text)}
        webhook.post(target.url, body, is_farms=True, is_set_aside=is_set_aside)
        return
    message = message_for(batch, failures_of, page)
    if target.kind == "webhook":
        events = [asdict(x.entry) | {"job": x.job, "link": link_of(x, page)} for x in batch]
        # Some chats read a bare @name as a mention. A space of no width prevents that.
        text = _for_chat(message.text).replace("@", "@\u200b")
        webhook.post(target.url, {"text": text, "events": events})
        return
    try:
        chat_and_mail.send(target, message)
    except InvalidInput as error:  # as after an upgrade of Apprise
        raise Undelivered(f"its {error}") from None


def deliver_test(target: Target, user: str) -> None:
    text = f"This is a test of the target {target.name!r}, by {user}. There is nothing to do."
    entry = HistoryEntry(0, datetime.now(UTC), "test", user, None, None, text)
    deliver(target, [Notification(entry, None)], lambda job_id: ())


def _for_chat(text: str) -> str:
    """Escapes a post's `text`, which Slack and its like show, and in which they read markup."""
    return html.escape(text, quote=False)
