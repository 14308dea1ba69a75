"""Simulate, render, denoise and make a movie, with each step starting as soon as it can.

    pip install pillow
    python examples/pipeline.py OUTPUT_FOLDER

The hosts need this Python and this folder at the same paths.
"""

import sys
from pathlib import Path

import cuefarm

FRAMES = "1-12"


def pipeline(output: Path) -> cuefarm.Job:
    step = [sys.executable, str(Path(__file__).absolute().with_name("pipeline_steps.py"))]
    job = cuefarm.Job("fountain", cwd=output)
    simulate = job.add_layer(
        "simulate", [*step, "simulate", "{frame}"], frames=FRAMES, sequential=True
    )
    render = job.add_layer(
        "render",
        [*step, "render", "{start}", "{end}"],
        frames=FRAMES,
        chunk=2,
        after=simulate.each_frame(),
        outputs="noisy.{frame:04}.png",
        check_outputs=True,
    )
    denoise = job.add_layer(
        "denoise", [*step, "denoise", "{frame}"], frames=FRAMES, after=render.each_frame()
    )
    movie = job.add_layer("movie", [*step, "movie"], after=denoise)
    job.add_layer("clean", "rm -f drops.*.json", after=cuefarm.after(movie, on="any"))
    return job


def main() -> None:
    output = Path(sys.argv[1]).absolute()
    output.mkdir(parents=True, exist_ok=True)
    with cuefarm.connect() as farm:
        result = farm.submit(pipeline(output)).wait(progress=True)
    print(result.state, output / "fountain.gif")
    sys.exit(result.state != "succeeded")


if __name__ == "__main__":
    main()
