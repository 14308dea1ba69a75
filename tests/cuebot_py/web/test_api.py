"""The HTTP API, against a running farm."""

import codecs
import getpass
import json

import pytest

import cuefarm
from tests.support.pictures import landscape, write_picture
from tests.support.receivers import Web
from tests.support.studio import gated, run_cli
from tests.support.waiting import until
from tests.support.web import WebStudio


def job_file(name="job", layer=None, **fields):
    main = {"name": "main", "command": "echo {frame}", "frames": "1-6"} | (layer or {})
    return {"name": name, "user": getpass.getuser(), "paused": True, "layers": [main]} | fields


def submit(api, *arguments, **fields):
    return api.post("jobs", json=job_file(*arguments, **fields), status=201).json()["id"]


def test_a_posted_job_runs_and_is_listed_as_the_commands_list_it(site, api):
    posted = api.post("jobs", json=job_file("posted", paused=False), status=201)
    site.farm.job(job := posted.json()["id"]).wait(60)
    assert api.get(posted.headers["Location"]).json()["state"] == "succeeded"
    assert api.get("jobs?all=true").json() == site.json("jobs", "--all")
    assert api.get(f"jobs/{job}/frames").json() == site.json("frames", job)
    assert api.get("hosts").json() == site.json("hosts")
    assert [card["uuid"] for card in api.get("gpus").json()] == [x.uuid for x in site.farm.gpus()]
    assert api.get("usage").json() == site.json("usage", "--by", "show")
    assert site.farm.job(job).details().cwd == ""  # and not the server's own folder


def test_a_repeat_under_one_key_makes_no_second_job_and_another_request_does(site, api):
    def post(client, name):
        key = {"Idempotency-Key": '"a/key"'}
        return client.post("jobs", json=job_file(name), headers=key, status=201).json()["id"]

    with site.api(site.token_for("second", "admin")) as other:
        ids = [post(api, "once"), post(api, "once"), post(api, "else"), post(other, "once")]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3


def test_a_job_belongs_to_its_tokens_login_and_an_admin_must_name_one(site, api):
    unowned = job_file(user=None)
    assert api.post("jobs", json=unowned, status=400).json()["field"] == "user"
    with site.api(site.token_for("ann", "artist")) as ann:
        assert ann.post("jobs", json=unowned, status=201).json()["user"] == "ann"
        ann.post("jobs", json=job_file(user="bob"), status=403)
        ann.post(f"jobs/{submit(api, user='bob')}/kill", status=403)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (job_file(cwd="shots/010"), "cwd"),
        (job_file(cwd="~"), "cwd"),
        (job_file(layer={"outputs": ["~/a.{frame}.exr"]}), "outputs"),
        (job_file(layers=[{"name": "a", "blender": "/a.blend", "program": "/bin/sh"}]), "blender"),
        (job_file(layer={"memory": "lots"}), "memory"),
        ({"specificationVersion": "jobtemplate-2023-09", "name": "a", "steps": []}, None),
    ],
)
def test_nothing_in_a_posted_job_is_looked_up_on_the_server(api, body, field):
    problem = api.post("jobs", json=body, status=400).json()
    assert (problem["code"], problem["field"]) == ("invalid_input", field)


def test_a_job_file_is_read_as_an_editor_saved_it_and_within_the_limit(api):
    text = json.dumps(job_file("caf\xe9"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    for saved in (codecs.BOM_UTF8 + text.encode(), text.encode("utf-16")):
        assert api.post("jobs", data=saved, status=201).json()["name"] == "caf\xe9"
    assert "UTF-8" in api.post("jobs", data=text.encode("latin-1"), status=400).json()["detail"]
    assert "line 2" in api.post("jobs", data=text.replace(":", "", 1), status=400).json()["detail"]
    api.post("jobs", data=b" " * (4 << 20) + b"{}", status=413)


def test_jobs_are_filtered_and_a_new_one_shifts_no_page(api):
    ids = [submit(api, f"sh{n}_100%", show="paged", metadata={"odd": n % 2}) for n in range(5)]
    pages = api.pages("jobs?show=paged&order=newest&limit=2")
    first, late = next(pages), submit(api, "late", show="paged", shot="sh9")
    assert [[job["id"] for job in page] for page in (first, *pages)] == [
        ids[:2:-1],
        ids[2:0:-1],
        ids[:1],
    ]

    def found(query):
        return [job["id"] for page in api.pages(f"jobs?limit=2&{query}") for job in page]

    api.post(f"jobs/{ids[0]}/kill")
    assert found("show=paged&show=none") == [*ids[1:], late]
    assert found("show=paged&state=killed") == ids[:1]
    assert found("metadata=odd=1") == ids[1::2]
    assert found("search=PAGED+sh9") == found("shot=sh9") == [late]
    assert found("search=%25&all=true") == ids


def test_frames_are_paged_across_layers_and_by_state(site, api):
    layers = [{"name": name, "command": "echo {frame}", "frames": "1-5"} for name in "a\xe9"]
    job = submit(api, "fr\xe9mes?", layers=layers)
    api.post(f"jobs/{job}/kill", json={"frames": "2,5"})
    pages = list(api.pages("jobs/fr%C3%A9mes%3F/frames?limit=5"))
    assert [*pages[0], *pages[1]] == site.json("frames", job)
    assert len(pages) == 2
    dead = api.pages(f"jobs/{job}/frames?state=dead&limit=3")
    assert [[(x["layer"], x["frame"]) for x in page] for page in dead] == [
        [("a", 2), ("a", 5), ("\xe9", 2)],
        [("\xe9", 5)],
    ]


def test_wrangling_answers_with_the_job_as_it_then_is(api):
    job = f"jobs/{submit(api, layer={'gpus': 8})}"
    assert api.post(f"{job}/resume").json()["state"] == "queued"
    assert api.get(f"{job}/why").json()[0]["never_fits"]
    assert api.get("forecast", params={"job": job[5:]}).json()[0]["stuck"]
    assert api.post(f"{job}/pause").json()["state"] == "paused"
    assert api.patch(job, json={"priority": 80}).json()["priority"] == 80
    api.patch(job, json={"layer": "main", "retries": 7})
    assert api.get(f"{job}/layers").json()[0]["retries"] == 7
    assert api.post(f"{job}/kill", json={"frames": "1-3"}).json()["frames"]["dead"] == 3
    assert api.get(f"{job}/failures").json()[0]["frames"] == "1-3"
    assert api.post(f"{job}/eat", json={"frames": 1}).json()["frames"]["eaten"] == 1
    assert api.post(f"{job}/retry").json()["frames"]["waiting"] == 5
    api.post(f"{job}/comment", json={"text": "Approved."})
    assert api.get(f"{job}/history").json()[-1]["text"] == "Approved."


@pytest.mark.parametrize(
    "slip",
    [
        {"params": {"frames": "1"}},
        {"json": {"frame": "1"}},
        {"json": {"frames": ""}},
        {"data": {"frames": "1"}},
        {"data": '{"frames": "1"', "headers": {"Content-Type": "application/json"}},
    ],
)
def test_a_slip_in_naming_frames_kills_none(api, slip):
    job = f"jobs/{submit(api)}"
    api.post(f"{job}/kill", status=400, **slip)
    assert api.get(job).json()["frames"]["waiting"] == 6


def test_a_log_is_given_whole_or_by_range(site, api):
    job = site.submit("seq 200000; echo '<script>'", frames=7)
    job.wait(60)
    route, whole = f"jobs/{job.id}/layers/main/frames/7/log", "".join(job.log()).encode()
    answer = api.get(route)
    assert answer.content == whole
    assert (answer.headers["Log-Size"], answer.headers["Log-Ended"]) == (str(len(whole)), "true")
    assert answer.headers["Content-Type"].startswith("text/plain")
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert api.get(f"{route}?offset=5&length=600000").content == whole[5:600_005]
    assert api.get(f"{route}?offset=-300").content == whole[-300:]
    assert api.get(f"{route}?offset={len(whole) + 1}").content == b""
    api.get(f"{route}?attempt=2", status=404)


def test_pictures_and_their_thumbnails(site, api):
    write_picture(site.folder / "p.1.exr", landscape())
    job = site.submit(": {frame}", frames="1-2", outputs="p.{frame}.exr", check_pictures="warn")
    job.wait(60)
    assert api.get(f"jobs/{job.id}/pictures").json() == site.json("pictures", job.id)
    assert [each["frame"] for each in api.get(f"jobs/{job.id}/pictures?bad=1").json()] == [2]
    frames = f"jobs/{job.id}/layers/main/frames"
    assert api.get(f"{frames}/1/thumbnail").content == next(job.thumbnails()).jpeg
    api.get(f"{frames}/2/thumbnail", status=404)


def test_the_stream_tells_of_changes_and_goes_on_with_the_history_after_a_break(site, api):
    waiting = submit(api)
    response, events = api.events("events?hosts=true")
    with response:
        name, snapshot = next(events)
        assert (name, snapshot["hosts"][0]["name"]) == ("snapshot", "a")
        assert waiting in [job["id"] for job in snapshot["jobs"]]
    response, events = api.events("events")
    with response:
        assert next(events)[1]["hosts"] == []
        job = site.submit(gated())
        next(x for name, x in events if name == "job" and x["frames"]["running"])
        (site.folder / "open").touch()
        last = next(x for name, x in events if name == "history" and x["kind"] == "job_finished")
    job.comment("Meanwhile.")
    response, events = api.events("events", headers={"Last-Event-ID": str(last["number"])})
    with response:
        assert next(x for name, x in events if name == "history")["text"] == "Meanwhile."


def test_a_wrong_path_or_parameter_is_named(api):
    assert "openapi.json" in api.get("job", status=404).json()["detail"]
    assert "GET" in api.delete("hosts", status=405).headers["Allow"]
    assert "Did you mean 'user'?" in api.get("jobs?usr=ann", status=400).json()["detail"]
    assert api.get("jobs?limit=0", status=400).json()["field"] == "limit"
    assert api.get("jobs/none", status=404).json()["code"] == "not_found"


def test_house_rules_and_quotas_are_those_of_grpc_and_messages_link_to_the_page(tmp_path):
    (policy := tmp_path / "rules.py").write_text("def submit(job, user):\n    job.shot = user\n")
    options = "--policy", policy, "--max-watchers", "2"
    with WebStudio(tmp_path, *options) as studio, studio.api() as api, Web() as receiver:
        studio.farm.target("tracker").set(url=receiver.url)
        with studio.api(studio.token_for("ann", "artist")) as ann:
            job = ann.post("jobs", json=job_file(user=None, notify="tracker"), status=201).json()
        assert job["shot"] == "ann"
        api.post(f"jobs/{job['id']}/kill")
        [post] = until(lambda: receiver.posts)
        assert post["events"][0]["link"] == f"{studio.page}#/jobs/{job['id']}"
        assert post["events"][0]["link"] in post["text"].splitlines()

        next(watch := studio.farm.watch())
        response, _ = api.events("events")
        assert api.get("events", status=429).json()["code"] == "overloaded"
        response.close()
        until(lambda: api.get("jobs", status=None).ok)
        watch.close()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--http-url", "https://farm.example"], "Give both"),
        (["--http", "127.0.0.1:0", "--http-url", "farm.example"], "Write it like https://"),
        (["--http", "8451"], "Write it like 127.0.0.1:8451"),
    ],
)
def test_a_wrong_option_is_refused_at_the_start(tmp_path, options, said):
    place = "--data", tmp_path, "--listen", "127.0.0.1:0"
    assert said in run_cli("server", *place, *options, status=2).stderr


def test_a_farm_with_no_page_says_how_to_get_one(studio):
    with pytest.raises(cuefarm.Refused, match="--http"):
        studio.farm.web()
