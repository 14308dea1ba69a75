"""Layers that run every combination of some values, and the layers that wait for them."""

import cuefarm
from tests.support.waiting import until

TILES = """
name: tiles
layers:
  - name: render
    frames: 1-3
    cores: all
    sweep:
      tile: 0-1
      eye: [L, it's R]
    command: echo render {frame} >> order; echo {eye}/{tile} > t.{frame}.{tile}.{eye}
    outputs: t.{frame}.{tile}.{eye}
    check_outputs: true
  - name: assemble
    frames: 1-3
    command: cat t.{frame}.* > whole.{frame}
    after: {layer: render, when: each_frame}
"""


def test_tiles_render_frame_by_frame_and_are_assembled(studio, tmp_path):
    (path := tmp_path / "tiles.yaml").write_text(f"cwd: {tmp_path}{TILES}")
    studio.add_agent("a")
    studio.cli("submit", path, "--wait")
    for frame in (1, 2, 3):
        assert (tmp_path / f"whole.{frame}").read_text() == "L/0\nit's R/0\nL/1\nit's R/1\n"
    assert (tmp_path / "order").read_text().split()[1::2] == [*"111122223333"]
    assert len(studio.farm.job("tiles").outputs(layer="render")) == 12


def test_a_frame_waits_for_that_frame_of_every_combination_and_no_other(studio):
    job = cuefarm.Job("j", paused=True)
    tiles = job.add_layer("tiles", "x {frame} {tile}", frames="1-2", sweep={"tile": range(3)})
    job.add_layer("whole", "x {frame}", frames="1-2", after=tiles.each_frame())
    first = studio.farm.submit(job)
    later = cuefarm.Job("later", paused=True)
    later.add_layer("a", "x {frame}", frames="1-2", after=first.layer("tiles").each_frame())
    later.add_layer("b", "x {frame}", frames="1-2")
    second = studio.farm.submit(later)
    second.depend(first.layer("tiles").each_frame(), layer="b")

    def states():
        return [each.state for each in first.frames(layer="whole") + second.frames()]

    assert first.mark_done(layer="tiles.tile=0", frames=2) == 1
    assert states() == ["depend"] * 6
    assert first.mark_done(layer="tiles", frames=2) == 2
    assert states() == ["depend", "waiting"] * 3


def test_the_sweeps_name_stands_for_all_its_layers_even_after_a_restart(studio):
    sweep = "--sweep", "gain=0.5,1", "--sweep", "eye=L,R", "--retries", "0", "--name", "wedge"
    studio.cli("run", *sweep, "--paused", "--", "test {gain}{eye} != 1R")
    studio.server.kill()
    studio.server.start()
    job = until(lambda: studio.farm.job("wedge"))
    studio.cli("edit", "wedge", "--layer", "main", "--memory", "300M")
    assert [(x.group, x.parameters, x.memory_mib) for x in job.layers()] == [
        ("main", {"gain": gain, "eye": eye}, 300) for gain in ("0.5", "1") for eye in "LR"
    ]
    studio.add_agent("a")
    job.resume()
    assert job.wait().state == "failed"
    [failure] = job.failures()
    assert failure.layer == "main.gain=1.eye=R"
    assert job.retry(layer="main", cause=failure.id) == 1
    assert len(job.resubmit(paused=True).frames(layer="main")) == 4
