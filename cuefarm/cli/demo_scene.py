"""One frame of the demo: two balls circle in the Cornell box.

Run as a script, with the frame's number, the number of frames and the picture's path.
"""

import math
import os
import sys
from typing import Any

import mitsuba as mi

_PIXELS = 256
_SAMPLES = {"scalar_rgb": 16, "cuda_ad_rgb": 1024}
_FLOOR = -1.0
_RADIUS = 0.33
_ORBIT = 0.5


def _ball(angle: float, height: float, colour: list[float]) -> dict[str, Any]:
    centre = [_ORBIT * math.cos(angle), _FLOOR + _RADIUS + height, _ORBIT * math.sin(angle)]
    # Glass or metal would throw caustics, which are only speckles with so few samples.
    surface = {
        "type": "roughplastic",
        "alpha": 0.2,
        "diffuse_reflectance": {"type": "rgb", "value": colour},
    }
    return {"type": "sphere", "center": centre, "radius": _RADIUS, "bsdf": surface}


def render(variant: str, phase: float, path: str) -> None:
    """Renders one picture. `phase` goes from 0 to 1 over the loop."""
    mi.set_variant(variant)
    scene = mi.cornell_box()
    del scene["small-box"], scene["large-box"]
    scene["sensor"]["film"].update(width=_PIXELS, height=_PIXELS)
    scene["sensor"]["sampler"] = {"type": "ldsampler"}
    angle = math.tau * phase
    scene["yellow"] = _ball(angle, 0.6 * abs(math.sin(angle)), [0.9, 0.7, 0.1])
    scene["blue"] = _ball(angle + math.pi, 0, [0.05, 0.25, 0.9])
    picture = mi.render(mi.load_dict(scene), spp=_SAMPLES[variant])
    mi.util.write_bitmap(path, picture, write_async=False)
    print(f"Rendered {path} with {variant}.")


def main(frame: str, count: str, path: str) -> None:
    phase = (int(frame) - 1) / int(count)
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        try:
            render("cuda_ad_rgb", phase, path)
            return
        except (ImportError, RuntimeError) as error:
            print(f"Mitsuba cannot use this GPU, so the CPU renders: {error}")
    render("scalar_rgb", phase, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
