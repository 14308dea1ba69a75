"""Cards that NVML cannot see, as `--gpus` declares them."""

import re

from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import MAX_CARDS, CardOffer
from cuefarm.values.faults import naming_field
from cuefarm.values.units import parse_size

_ITEM = re.compile(r"([^:*]+):([^:*]+)(?:\*\s*([0-9]{1,6}))?")


@naming_field("gpus")
def parse_cards(text: str, host: str) -> tuple[CardOffer, ...]:
    """Reads the cards that `--gpus` declares.

    They are numbered in the order written, which must be the order of `nvidia-smi`.
    """
    if text.strip().lower() in ("", "0", "none"):
        return ()
    kinds: list[tuple[str, int]] = []
    for item in filter(None, map(str.strip, text.split(","))):
        if not (match := _ITEM.fullmatch(item)):
            raise InvalidInput(
                f"--gpus {item!r} is not MODEL:MEMORY. Write it like 'RTX 4090:24G*2,A6000:48G'."
            )
        count = int(match[3] or 1)
        if not 0 < count <= MAX_CARDS - len(kinds):
            raise InvalidInput(f"--gpus {item!r} has a wrong count. Give 1 to {MAX_CARDS} in all.")
        kinds += [(match[1].strip(), parse_size(match[2].strip(), "--gpus memory"))] * count
    return tuple(
        CardOffer(f"declared-{host}-{index}", index, model, memory_mib, declared=True)
        for index, (model, memory_mib) in enumerate(kinds)
    )
