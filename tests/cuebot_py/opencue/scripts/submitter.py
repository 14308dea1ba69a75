"""A studio's PyOutline submitter. Each frame notes its start, its cards and its end."""

import sys

import outline
import outline.modules.shell
from outline.depend import DependType

NOTE = f"{sys.argv[1]}/notes"
COMMAND = (
    f'echo "start #LAYER# #FRAMESPEC# $CUDA_VISIBLE_DEVICES" >> {NOTE}; echo rendering #FRAME#; '
    f'echo "end #LAYER# #FRAMESPEC#" >> {NOTE}'
)

job = outline.Outline("Night-Render", frame_range="1-4", show="film", shot="s01")


def add(name, kind=None, on=None, any_frame=False, **arguments):
    layer = outline.modules.shell.Shell(name, command=COMMAND, **arguments)
    if kind:
        layer.depend_on(on, kind, any_frame=any_frame)
    job.add_layer(layer)
    return layer


sim = add("sim")
beauty = add("beauty", DependType.FrameByFrame, sim, gpus=1, gpu_memory="30g")
add("chunked", DependType.FrameByFrame, beauty, chunk=2, gpus=2)
add("previous", DependType.PreviousFrame, beauty)
add("first", DependType.LayerOnSimFrame, beauty)
add("any", DependType.LayerOnLayer, beauty, any_frame=True)
add("movie", DependType.LayerOnLayer, beauty, range="1")

[launched] = outline.cuerun.launch(job, use_pycuerun=False, wait=True)
print(launched.name(), launched.logDir())
