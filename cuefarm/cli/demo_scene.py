"""One frame of the demo: a glass ball and a gold one circle in the Cornell box.

Run as a script, with the frame's number, the number of frames and the picture's path.
"""

import math
import os
import sys
from typing import Any

import mitsuba as mi

_PIXELS = 256
_SAMPLES = {"scalar_rgb": 32, "cuda_ad_rgb": 1024}
_FLOOR = -1.0
_RADIUS = 0.33
_ORBIT = 0.5


def _ball(angle: float, height: float, surface: dict[str, Any]) -> dict[str, Any]:
    centre = [_ORBIT * math.cos(angle), _FLOOR + _RADIUS + height, _ORBIT * math.sin(angle)]
    return {"type": "sphere", "center": centre, "radius": _RADIUS, "bsdf": surface}


def render(variant: str, phase: float, path: str) -> None:
    """`phase` goes from 0 to 1 over the loop."""
    mi.set_variant(variant)
    scene = mi.cornell_box()
    del scene["small-box"], scene["large-box"]
    scene["sensor"]["film"].update(width=_PIXELS, height=_PIXELS)
    angle = math.tau * phase
    gold = {"type": "roughconductor", "material": "Au", "alpha": 0.2}
    scene["gold"] = _ball(angle, 0.6 * abs(math.sin(angle)), gold)
    scene["glass"] = _ball(angle + math.pi, 0, {"type": "dielectric"})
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
