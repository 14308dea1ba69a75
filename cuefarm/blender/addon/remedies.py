"""Says what to do in Blender, where a message of `cuefarm` gives the remedy for a terminal."""

import re

_REMEDIES = {
    r"Start `cuefarm up` or `cuefarm server` there.*": (
        "Tell a wrangler, or correct Farm in the add-on's preferences."
    ),
    r"give --bake\b": "tick Bake First",
    r", or give --view-layer\b": "",
    r"with --movie\b": "with Movie ticked",
    r"drop --movie\b": "untick Movie",
    r"Drop --movie\b": "Untick Movie",
    r"End the command with `-- --enable-autoexec`.*": "Choose under Options > Python Scripts.",
}
_HINTS = {
    "--blender": "Here, set Blender in the add-on's preferences.",
    "--output": "Here, set the path in the Output properties.",
    "CUEFARM_CONFIG": "Here, choose that file as Farm in the add-on's preferences.",
}
"""What is added to any other message that has one of these words."""


def for_blender(text: str) -> str:
    for pattern, remedy in _REMEDIES.items():
        text = re.sub(pattern, remedy, text)
    return " ".join([text, *(hint for word, hint in _HINTS.items() if word in text)])
