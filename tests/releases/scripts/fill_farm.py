"""Gives a farm something of all that it can store, apart from a held frame.

It wants the host `a` with four cards, and the host `b`. Its argument is the URL of a web server.
"""

import sys
import time
from pathlib import Path

import cuefarm

NOTE = 'echo "$CUE_LAYER {frame} $FROM_JOB $FROM_LAYER" >> ran.$CUE_JOB'
GATED = f"until [ -e open ]; do sleep 0.05; done; {NOTE}"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def set_up(farm, url):
    farm.configure(reserve_after="20m", lost_after="1h", mass_silence=50, retention="90d")
    farm.configure(webhook=f"{url}/secret")
    farm.pool("default").set(card_policy="spread", max_tenants=8, slices=4, card_memory="22G")
    farm.pool("night").set(policy="risk-balance", risk_margin=1.5, target_load=60, preempt=True)
    farm.pool("night").set(compute="burst", prometheus=url)
    farm.service("redshift").set(cores=2, memory="2G", gpus=1, gpu_memory="4G", gpu_model="RTX*")
    farm.service("pair").set(gpus=2, gpu_share=0.5, gpu_link="nvlink", tags="linux")
    farm.show("dune").set(cores=8, gpus=2, max_cores=14, max_gpus=3.5)
    farm.show("dune").set(pool="night", cores=1)
    farm.limit("nuke").set(seats=2, per="frame")
    farm.limit("arnold").set(seats=1, per="host")
    farm.host("a").set(tags="linux,houdini")
    farm.gpu("a", 3).lock()
    (spare := farm.host("b")).set(pool="night", tags="spare")
    spare.lock()
    spare.quarantine()
    spare.reclaim(duration="8h")
    spare.comment("Fan replaced. Très bien.")
    for name, role in (("ann", "artist"), ("gone", "wrangler"), ("a", "agent")):
        Path(f"{name}.toml").touch(0o600)
        Path(f"{name}.toml").write_text(farm.create_token(name, role))
    farm.revoke_token("gone")


def finished_jobs(farm):
    job = cuefarm.Job("succeeded", show="trailer", shot="010", auto_eat=True)
    job.add_layer("main", "echo frame {frame}; test {frame} != 3", frames="1-3", retries=0, gpus=1)
    (succeeded := farm.submit(job)).wait(60)

    job = cuefarm.Job("failed")
    command = "test -e open || { echo no licence {frame}; exit 3; }"
    job.add_layer("main", command, frames="1-2", retries=1)
    (failed := farm.submit(job)).wait(60)

    job = cuefarm.Job("killed", paused=True)
    job.add_layer("main", "echo {frame}", frames="1-3")
    (killed := farm.submit(job)).kill()
    killed.comment("Wrong camera.")
    return succeeded, failed, killed


def running_job(farm):
    """One frame has taught its layer, two run, and the others wait for a seat or for them."""
    env = {"FROM_JOB": "j"}
    job = cuefarm.Job("running", show="dune", priority=70, env=env, max_cores=12, max_gpus=3)
    command = f"test {{frame}} = 1 || {GATED}"
    beauty = job.add_layer(
        "beauty", command, frames="1-5", gpus=0.25, limits="nuke", env={"FROM_LAYER": "l"}
    )
    job.add_layer("denoise", NOTE, frames="1-4", after=beauty.each_frame(1), service="redshift")
    running = farm.submit(job)
    until(lambda: [f.state for f in running.frames(layer="beauty")][1:3] == ["running"] * 2)
    until(lambda: running.info().frames["succeeded"] == 1)
    return running


def waiting_jobs(farm, succeeded, failed, killed, running):
    awaited = [succeeded, cuefarm.after(failed, on="any"), killed, running.layer("beauty")]
    job = cuefarm.Job("queued", rush=True, after=awaited)
    job.add_layer("main", NOTE, frames="3-1", sequential=True, tags="houdini|maya", pool="default")
    queued = farm.submit(job)
    queued.satisfy(next(d.number for d in queued.dependencies() if d.on_job == "killed"))

    job = cuefarm.Job("paused", paused=True)
    files = job.add_layer(
        "files",
        ["sh", "-c", "for n in $(seq {start} {end}); do echo $n > out.$n; done"],
        frames="1-6",
        chunk=2,
        cores=0.5,
        memory="1G",
        outputs="out.{frame}",
        check_outputs=True,
        order="preview",
        timeout="1h",
        log_timeout="10m",
        limits="arnold",
    )
    after = [files.any_frame(), cuefarm.after(files.frame("5"), frames="2")]
    job.add_layer("sheet", NOTE, frames="1-4", after=after)
    paused = farm.submit(job)
    paused.pause(layer="sheet")
    paused.eat(layer="sheet", frames="3")
    paused.mark_done(layer="sheet", frames="4")
    paused.edit(priority=80, min_cores=2, min_gpus=1)
    paused.edit(layer="sheet", first="2", turn=1)


with cuefarm.connect() as farm:
    set_up(farm, sys.argv[1])
    waiting_jobs(farm, *finished_jobs(farm), running_job(farm))
    farm.configure(new_shows=False)
