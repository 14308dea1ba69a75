"""Who may use which route, and how a browser's session begins and ends."""

import pytest
import sqlalchemy as sa

from cuebot_py.store.database import open_database
from cuebot_py.store.embedded import EmbeddedPostgres
from tests.support.postgres import free_port
from tests.support.studio import Studio
from tests.support.web import Api

CALLERS = ["nobody", "stranger", "revoked", "agent", "viewer", "artist", "wrangler", "admin"]
FRAME = "/jobs/{job}/layers/{layer}/frames/{frame}"
# Written out apart from the dispatcher's own table, so that a change to either is noticed.
TABLE = {
    "GET /ready": CALLERS,
    "GET /hosts /gpus": CALLERS[3:],
    f"""GET /jobs /jobs/{{job}} /forecast /usage /events {FRAME}/log {FRAME}/thumbnail""": CALLERS[
        4:
    ],
    """GET /jobs/{job}/layers /jobs/{job}/frames /jobs/{job}/why /jobs/{job}/failures
    /jobs/{job}/pictures /jobs/{job}/history""": CALLERS[4:],
    """POST /jobs /jobs/{job}/pause /jobs/{job}/resume /jobs/{job}/kill /jobs/{job}/retry
    /jobs/{job}/eat /jobs/{job}/comment""": CALLERS[5:],
    "PATCH /jobs/{job}": CALLERS[5:],
}
ALLOWED = {(x.split()[0], path): its for x, its in TABLE.items() for path in x.split()[1:]}
BODIES = {
    ("POST", "/jobs"): {"name": "a", "user": "artist", "layers": [{"name": "a", "command": ":"}]},
    ("POST", "/jobs/{job}/comment"): {"text": "Hello."},
    ("PATCH", "/jobs/{job}"): {"priority": 5},
}
FROM_PAGE = {"Cuefarm-Page": "1"}


@pytest.fixture(scope="module")
def tokens(site):
    made = {role: site.token_for(role, role) for role in ("agent", "viewer", "artist", "admin")}
    made["wrangler"] = site.token_for("wrangler", "wrangler", user="artist")
    made["revoked"] = site.token_for("revoked", "admin")
    site.farm.revoke_token("revoked")
    return made | {"nobody": None, "stranger": "cuefarm_guess"}


@pytest.fixture
def browser(site):
    with Api(site.page) as client:
        yield client


def sign_in(browser, status=200, **secret):
    return browser.post("/page/sign-in", json=secret, headers=FROM_PAGE, status=status)


def secret_in(link):
    return link.partition("?sign-in=")[2]


def test_every_route_has_a_row_in_the_table(browser):
    paths = browser.get("openapi.json").json()["paths"]
    routes = {(x.upper(), path.removeprefix("/api/v1")) for path in paths for x in paths[path]}
    assert routes == ALLOWED.keys()


@pytest.mark.parametrize(("method", "path"), ALLOWED)
def test_each_route_admits_exactly_its_roles(site, tokens, method, path):
    job = site.submit(":", user="artist", gpus=8)
    url, statuses = path[1:].format(job=job.id, layer="main", frame=1), {}
    for caller in CALLERS:
        with Api(site.page, tokens[caller]) as api:
            body = BODIES.get((method, path))
            with api.request(method, url, status=None, json=body, stream=True) as answer:
                statuses[caller] = answer.status_code
    refused = {
        x: 401 if x in CALLERS[:3] else 403 for x in CALLERS if x not in ALLOWED[method, path]
    }
    assert {caller: x for caller, x in statuses.items() if x in (401, 403)} == refused
    assert max(statuses.values()) < 500


@pytest.mark.parametrize("caller", CALLERS)
def test_the_pages_own_routes_admit_those_who_may_watch(site, tokens, browser, caller):
    expected = 401 if caller in CALLERS[:3] else 403 if caller == "agent" else 200
    sign_in(browser, expected, token=tokens[caller] or "")
    with Api(site.page, tokens[caller]) as api:
        api.get('/page/live?views=[{"kind":"farm"}]', status=expected, stream=True).close()


def test_a_link_signs_one_browser_in_once(site, browser):
    link = site.cli("web", site.submit(":", name="linked").name, "--print").stdout.strip()
    assert link.startswith(f"{site.page}#/jobs/{site.farm.job('linked').id}?")
    cookie = sign_in(browser, link=secret_in(link)).headers["Set-Cookie"].lower()
    assert {"httponly", "samesite=strict"} <= set(cookie.split("; "))
    assert site.token.lower() not in cookie
    assert browser.get("/page/session").json()["role"] == "admin"
    assert "was used" in sign_in(browser, 401, link=secret_in(link)).json()["detail"]


def test_neither_a_link_nor_a_session_passes_for_the_other_or_for_a_token(site, tokens, browser):
    sign_in(browser, token=tokens["admin"])
    [(name, session)] = browser.cookies.items()
    sign_in(browser, 401, link=session)
    digest = session.partition(".")[0]
    for forged in (secret_in(site.farm.web()), digest, f"{digest}.guess"):
        with Api(site.page) as other:
            other.get("jobs", cookies={name: forged}, status=401)
    with Api(site.page, session) as other:
        other.get("jobs", status=401)


def test_links_and_sessions_expire(site, tokens, browser):
    link = secret_in(site.farm.web())
    sign_in(browser, token=tokens["viewer"])
    database = open_database(EmbeddedPostgres(site.server.data / "postgres").url)

    def pass_time(interval):
        with database.begin() as connection:
            earlier = f"expires_at - interval '{interval}'"
            connection.execute(sa.text(f"UPDATE web_sessions SET expires_at = {earlier}"))

    pass_time("10 minutes")
    sign_in(browser, 401, link=link)
    browser.get("jobs")
    pass_time("30 days")
    browser.get("jobs", status=401)
    database.dispose()


def test_a_session_and_its_streams_end_with_the_token(site, browser):
    sign_in(browser, token=site.token_for("leaver", "viewer"))
    response, events = browser.events("events")
    with response:
        next(events)
        site.farm.revoke_token("leaver")
        site.submit(":", name="secret")
        assert [(name, data["status"]) for name, data in events] == [("problem", 401)]
    assert "revoked" in browser.get("jobs", status=401).json()["detail"]


def test_a_copy_of_the_cookie_is_useless_after_signing_out(tokens, browser):
    sign_in(browser, token=tokens["viewer"])
    copy = browser.cookies.get_dict()
    browser.delete("/page/session", headers=FROM_PAGE)
    browser.get("jobs", cookies=copy, status=401)


def test_signing_out_ends_the_streams_of_that_session_alone(site, tokens, browser):
    sign_in(browser, token=tokens["viewer"])
    with Api(site.page) as phone:
        sign_in(phone, token=tokens["viewer"])
        ours, our_events = browser.events("events")
        theirs, their_events = phone.events("events")
        with ours, theirs:
            next(our_events)
            browser.delete("/page/session", headers=FROM_PAGE)
            site.submit(":", name="afterwards")

            def telling(events):
                return next(x for x, data in events if x == "problem" or "afterwards" in str(data))

            assert telling(our_events) == "problem"
            assert telling(their_events) != "problem"


def test_two_farms_behind_one_name_keep_their_own_cookies(tmp_path):
    names = set()
    for prefix in ("east", "west"):
        (folder := tmp_path / prefix).mkdir()
        port = free_port()
        options = "--http", f"127.0.0.1:{port}", "--http-url", f"http://127.0.0.1/{prefix}"
        with Studio(folder, *options) as studio, Api(f"http://127.0.0.1:{port}/") as browser:
            sign_in(browser, token=studio.token)
            browser.get("jobs")
            names.update(browser.cookies.keys())
    assert len(names) == 2


def test_a_session_serves_only_the_page_and_never_decides_what_runs(site, tokens, browser):
    job = f"jobs/{site.submit(':', gpus=8).id}"
    browser.post("/page/sign-in", json={"token": tokens["admin"]}, status=403)
    sign_in(browser, token=tokens["admin"])
    browser.post(f"{job}/pause", status=403)
    browser.get(job, headers={"Sec-Fetch-Site": "same-site"}, status=403)
    asking = {"Origin": "http://else.example", "Access-Control-Request-Method": "POST"}
    answer = browser.options(f"{job}/pause", headers=asking, status=403)
    assert "Access-Control-Allow-Origin" not in answer.headers
    browser.post("jobs", json=BODIES["POST", "/jobs"], headers=FROM_PAGE, status=403)
    browser.patch(job, json={"command": "id"}, headers=FROM_PAGE, status=403)
    assert browser.post(f"{job}/pause", headers=FROM_PAGE).json()["state"] == "paused"


def test_a_stranger_gets_the_page_under_a_strict_policy_and_may_send_little(browser):
    policy = browser.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    sign_in(browser, 413, token="x" * 2000)
