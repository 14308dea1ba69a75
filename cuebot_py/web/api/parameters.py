"""The parameters that several routes have."""

from typing import Annotated

from fastapi import Path, Query

from cuefarm.values.ranges import MAX_FRAME_NUMBER

MOST_ON_A_PAGE = 1000

Job = Annotated[str, Path(description="A job's name, its id, or the start of its id.")]
Layer = Annotated[str | None, Query(description="Only this layer, or this group of layers.")]
Frames = Annotated[str | None, Query(description="Only these frames, such as 1-10,20.")]
Frame = Annotated[int, Path(ge=-MAX_FRAME_NUMBER, le=MAX_FRAME_NUMBER)]
AnyOf = Annotated[list[str] | None, Query(description="Repeat it to allow any of several.")]
Limit = Annotated[int, Query(ge=1, le=MOST_ON_A_PAGE, description="The most on one page.")]
Cursor = Annotated[
    int | None, Query(ge=0, le=10**15, description="As the Link header of the last page gives it.")
]
