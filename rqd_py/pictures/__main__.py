"""An inspector: a child of the agent that answers its questions, one at a time.

It loads the libraries once, and confines the check of each picture. So a check starts at once, and
its user need not be able to read this Python.
"""

import os
import sys
from contextlib import suppress

import numpy as np
import OpenImageIO

from cuefarm.model.pictures import Inspection
from cuefarm.values.units import format_size
from rqd_py.children import send_answers
from rqd_py.keeper.platforms import accounts, confinement
from rqd_py.pictures.inspection import inspect, jpeg_of
from rqd_py.pictures.messages import Question, answer_line, question_from, unchecked


def _serve() -> None:
    OpenImageIO.attribute("threads", 1)
    OpenImageIO.attribute("exr_threads", -1)
    # What is loaded on first use must be loaded before the change of user.
    OpenImageIO.get_string_attribute("extension_list")
    jpeg_of(np.zeros((1, 1, 3), np.uint8))
    answers = os.dup(1)
    os.dup2(2, 1)  # so that nothing that a decoder prints is taken for an answer
    send_answers(answers, (_answer(question_from(line)) for line in sys.stdin.buffer))


def _answer(question: Question) -> bytes:
    try:
        line = confinement.line_from(
            lambda: answer_line(_inspect_within_memory(question)), question.seconds
        )
    except TimeoutError:
        return answer_line(unchecked(question.file, f"the check took over {question.seconds:g} s"))
    return line or answer_line(unchecked(question.file, "the check crashed on it"))


def _inspect_within_memory(question: Question) -> Inspection:
    growth = confinement.limit_growth(allowed := question.memory_mib << 20)
    accounts.become(question.rights)
    with suppress(MemoryError):
        found = inspect(question.file)
        # OpenEXR calls a file corrupt when it is refused memory, so near the limit it is doubted.
        if found.problem != "unreadable" or growth() < allowed / 2:
            return found
    limit = format_size(question.memory_mib)
    return unchecked(question.file, f"the check needed over {limit} of memory")


if __name__ == "__main__":
    _serve()
    os._exit(0)  # without flushing again, to an agent that has gone
