"""One message to a real server on loopback. Slack's and Teams' URLs are pointed there too."""

import base64
import io
import json
import logging
import re
from datetime import UTC, datetime

import pytest
from aiosmtpd.smtp import AuthResult
from apprise.plugins.slack import NotifySlack

from cuebot_py.dispatch.notifications import delivery
from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.startup.tls import own_certificate
from cuebot_py.store.outbox import Notification
from cuefarm.errors import InvalidInput
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.targets import EXAMPLES, parse_target
from tests.support.receivers import SECRET, Mail, Web

MARKUP = "<!channel> <at>all</at> [a](b) *c* <b>d</b> @here"


def send(url, text="Oh.", kind="alert", host=None):
    entry = HistoryEntry(1, datetime.now(UTC), kind, None, None, host, text)
    delivery.deliver(parse_target("t", {"url": url}), [Notification(entry, None)], lambda job: ())


def failure(url):
    with pytest.raises(Undelivered) as raised:
        send(url)
    assert SECRET not in str(raised.value)
    return raised.value


@pytest.fixture
def slack(web, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", web.url.removesuffix(f"/{SECRET}"))
    return f"slack://T1/B1/{SECRET}"


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        *((url, kind) for kind, url in EXAMPLES.items()),
        (
            "https://a.westus.logic.azure.com:443/workflows/f00/triggers/manual/paths/invoke"
            "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=abc",
            "teams",
        ),
        (
            "https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct"
            "/workflows/f00/triggers/manual/paths/invoke?api-version=1&sv=1.0&sig=abc",
            "teams",
        ),
    ],
)
def test_the_urls_that_services_hand_out_are_read_without_calling_them(url, kind):
    delivery.check(target := parse_target("t", {"url": url}))
    assert target.kind == kind
    assert target.address == {"email": "ann@example.com", "webhook": "pipeline.example.com"}.get(
        kind
    )


@pytest.mark.parametrize(
    "url", ["slack://s3cr3t", "mailto://", "mailto://127.0.0.1?from=a@example.com&to=ann"]
)
def test_a_url_that_apprise_cannot_use_is_refused_with_an_example(url, caplog):
    with pytest.raises(InvalidInput, match="Write it like") as refusal:
        delivery.check(parse_target("t", {"url": url}))
    assert SECRET not in f"{refusal.value} {caplog.text}"


def test_mail_is_plain_text_and_no_text_becomes_a_header(mail):
    send(mail.url(), f"Ü =?utf-8?q?=0A?= {MARKUP}\r\nBcc: eve@example.com\x1b[2J")
    [letter] = mail.letters
    assert (mail.recipients, letter["Bcc"]) == (["ann@example.com"], None)
    assert letter["Subject"].startswith("[Cuefarm] Ü = ?utf-8")
    assert letter.get_content_type() == "text/plain"
    assert MARKUP in letter.get_content()
    assert "\x1b" not in letter.get_content()


def test_slack_is_given_no_markup(slack, web):
    send(slack, MARKUP)
    assert web.posts[0]["mrkdwn"] is False
    assert "&lt;!channel&gt;" in web.posts[0]["attachments"][0]["text"]
    assert "<" not in json.dumps(web.posts)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_teams_is_given_no_mention_and_no_markup(tmp_path):
    with Web(own_certificate(tmp_path, ["127.0.0.1"]).context()) as teams:
        url = f"workflows://127.0.0.1:{teams.server_port}/flow/{SECRET}"
        assert "certificate verify failed" in str(failure(url))
        send(f"{url}?verify=no", MARKUP)
    card = teams.posts[0]["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert not re.search(r"(?<!\\)[<\[*]", text := card["body"][-1]["text"])
    assert text.replace("\\", "") == MARKUP


def test_a_webhook_gets_the_text_as_it_is_and_again_made_safe_for_a_chat(web):
    send(web.url.replace("//", "//farm:p%40ss@"), MARKUP)
    assert web.events[0]["text"] == MARKUP
    assert not re.search("<|@here", web.posts[0]["text"])
    assert web.logins == [f"Basic {base64.b64encode(b'farm:p@ss').decode()}"]


def test_a_command_in_a_message_is_safe_to_paste(mail):
    send(mail.url(), "Host x is quarantined.", "quarantine", "a; b")
    assert "cuefarm host clear 'a; b'" in mail.letters[0].get_content()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_no_redirect_is_followed(web, slack, status):
    web.answer = lambda body: (status, {"Location": "/moved"})
    assert "Give its new URL" in str(failure(web.url))
    assert str(status) in str(failure(slack))
    assert len(web.tries) == 2


@pytest.mark.parametrize(
    ("asked", "pause"),
    [("30", 30), ("86400", 60), ("Fri, 31 Dec 2100 00:00:00 GMT", 60), ("soon", 0), ("-5", 0)],
)
def test_a_receiver_may_ask_for_a_pause_up_to_a_bound(web, asked, pause):
    web.answer = lambda body: (429, {"Retry-After": asked})
    assert failure(web.url).pause == pause


def test_a_closed_port_is_named_as_the_cause_and_no_secret_is_logged(
    web, slack, mail, caplog, request
):
    caplog.set_level(logging.DEBUG)
    # pytest's own handler also hears the loggers that keep their lines from the server's log.
    logging.getLogger().addHandler(handler := logging.StreamHandler(log := io.StringIO()))
    request.addfinalizer(lambda: logging.getLogger().removeHandler(handler))
    send(slack)
    web.__exit__()
    mail.stop()
    for url in (web.url, slack, mail.url(login=f"farm:{SECRET}@")):
        assert "Connection refused" in str(failure(url))
    assert SECRET not in log.getvalue()


def test_mail_goes_over_tls_only_to_a_server_that_is_trusted(tmp_path):
    certificate = own_certificate(tmp_path, ["127.0.0.1"])
    with Mail(tls_context=certificate.context(), require_starttls=True) as mail:
        url = mail.url().replace("mailto", "mailtos")
        assert "certificate verify failed" in str(failure(url))
        send(f"{url}&verify=no")
    assert len(mail.letters) == 1


def test_a_wrong_password_is_named_as_the_cause():
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right", handled=False)

    with Mail(authenticator=check, auth_require_tls=False) as mail:
        assert "credentials invalid" in str(failure(mail.url(login=f"farm:{SECRET}@")))
        send(mail.url(login="farm:right@"))
    assert len(mail.letters) == 1


@pytest.mark.parametrize(
    ("to", "final"),
    [
        ("nobody@example.com", False),
        ("ann@example.com,nobody@example.com", True),
        ("ann@example.com&cc=nobody@example.com", True),
    ],
)
def test_a_refused_recipient_is_named(mail, to, final):
    error = failure(mail.url(to))
    assert ("nobody@example.com" in str(error), error.final) == (True, final)
