"""What an artist should know of a scene's render, although it may be as intended."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cuefarm.blender.plan import Plan
from cuefarm.errors import InvalidInput
from cuefarm.values.ranges import FrameRange

_TEMPORARY = "/tmp", "/var/tmp", "/dev/shm"
_REMOVABLE = "/media", "/run/media"


def cautions_about(plan: Plan) -> Iterator[str]:
    scene = plan.scene
    yield from _out_of_reach(plan)
    for movie in _outdated_movies(plan):
        yield f"The movie {movie} will be out of date. Render its whole range with --movie."
    if scene.blank_layers and not (scene.lacks_view_layer or plan.options.view_layer):
        names = " and ".join(map(repr, scene.blank_layers))
        yield f"The compositor reads the view layer {names}, which is off and so will be empty."
    if scene.is_movie:
        yield (
            "The scene writes a movie, so its frames become PNG files, and a layer joins them "
            "as H.264, with no sound and no alpha."
        )
    if scene.engine != "CYCLES":
        yield (
            f"Its engine is {scene.engine}. Only Cycles is held to the booked cards"
            + ("." if plan.cards else ", and most others need a GPU.")
        )
    if scene.unchecked:
        yield f"Its files and bakes could not be checked ({scene.unchecked}). Check them yourself."


def _out_of_reach(plan: Plan) -> Iterator[str]:
    """Warns of paths in this machine's own folders. If the scene is in one, hosts must see that."""
    names = plan.scene.names
    for folder in dict.fromkeys((*_TEMPORARY, tempfile.gettempdir())):
        for pictures, remedy in (
            (names.views, "Give --output a shared folder."),
            (names.passes, "Give its File Output nodes a shared folder."),
        ):
            if any(_is_apart(each.for_blender, folder, plan) for each in pictures):
                yield f"It writes to {folder}, which each host has for itself. {remedy}"
    for folder in dict.fromkeys(
        (*_TEMPORARY, tempfile.gettempdir(), *_REMOVABLE, str(Path.home()))
    ):
        present = (need.path for need in plan.scene.needs if not need.missing)
        if paths := [path for path in dict.fromkeys(present) if _is_apart(path, folder, plan)]:
            others = f" and {len(paths) - 1:,} more" if paths[1:] else ""
            yield (
                f"It reads {paths[0]}{others} in {folder}, which hosts are unlikely to see. "
                "Move that beside the scene, or pack it."
            )


def _is_apart(path: str, folder: str, plan: Plan) -> bool:
    return Path(path).is_relative_to(folder) and not plan.options.scene.is_relative_to(folder)


def _outdated_movies(plan: Plan) -> Iterator[Path]:
    """Yields the movies that show some of these frames, and that this job does not make anew."""
    whole, frames = plan.whole_movie, set(FrameRange.parse(plan.frames))
    for movie in sorted(whole.parent.glob(f"{glob.escape(whole.stem)}.*mp4")):
        shown = movie.stem.removeprefix(f"{whole.stem}.").replace("_", ",")
        with suppress(InvalidInput):  # a name with no range in it is another's movie
            shown_frames = FrameRange.parse(plan.scene.frames if movie == whole else shown)
            if movie != plan.movie and not frames.isdisjoint(shown_frames):
                yield movie
