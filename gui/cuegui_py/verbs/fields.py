"""The fields that several forms have."""

import cuefarm
from cuegui_py import words
from cuegui_py.widgets.forms import Field

CLEARING = "An emptied field goes back to its default."
COMMENT = (Field("text", "Comment"),)


def plain(value: float | None) -> str:
    """A number as it would be typed."""
    return "" if value is None else f"{value:.3f}".rstrip("0").rstrip(".")


def resource_fields(of: cuefarm.LayerInfo | cuefarm.ServiceInfo | None) -> list[Field]:
    now = _resources(of) if of else {}
    return [
        Field(key, label, now.get(key, ""), hint)
        for key, label, hint in (
            ("cores", "Cores", "1; also 0.5 or all"),
            ("memory", "Memory", "such as 16G"),
            ("gpus", "GPUs", "0; also 2 or 0.25"),
            ("gpu_share", "GPU share", "whole cards; or 0.25, 1/3, memory"),
            ("gpu_memory", "GPU memory", "on each card, such as 20G"),
            ("gpu_model", "GPU model", "any; or *A100*"),
            ("gpu_link", "GPU link", "any; or nvlink, switch, numa"),
            ("tags", "Tags", "such as linux, a|b"),
        )
    ]


def _resources(of: cuefarm.LayerInfo | cuefarm.ServiceInfo) -> dict[str, str]:
    return {
        "cores": "all" if isinstance(of, cuefarm.LayerInfo) and of.whole_host else plain(of.cores),
        "memory": words.size(of.memory_mib),
        "gpus": plain(of.gpus or None),
        "gpu_share": "memory" if of.gpu_share == 0 else plain(of.gpu_share),
        "gpu_memory": words.size(of.gpu_memory_mib),
        "gpu_model": ", ".join(of.gpu_models),
        "gpu_link": of.gpu_link or "",
        "tags": ", ".join(of.tags),
    }


def whole_number(text: str, key: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise cuefarm.InvalidInput(
            f"{key} {text!r} is not a whole number. Write it like 3."
        ) from None
