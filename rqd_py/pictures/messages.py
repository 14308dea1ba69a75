"""What the agent asks of an inspector, as a line of JSON.

The answer is a line too: an `Inspection` in protobuf, written in base64.
"""

import base64
import json
from dataclasses import asdict, dataclass

from cuefarm.model.pictures import Inspection, PictureFile
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire.codec import decode, encode


@dataclass(frozen=True, slots=True)
class Question:
    """One picture to inspect, with whose rights and within what limits."""

    file: PictureFile
    rights: list[int]
    """The uid and then the groups of the frame. It is empty if they are the agent's own."""
    seconds: float
    memory_mib: int


def question_line(question: Question) -> bytes:
    return json.dumps(asdict(question)).encode() + b"\n"


def question_from(line: bytes) -> Question:
    values = json.loads(line)
    return Question(**values | {"file": PictureFile(**values["file"])})


def answer_line(inspection: Inspection) -> bytes:
    return base64.b64encode(encode(inspection, pb.Inspection).SerializeToString()) + b"\n"


def answer_from(line: bytes) -> Inspection:
    return decode(pb.Inspection.FromString(base64.b64decode(line)), Inspection)


def unchecked(file: PictureFile, why: str) -> Inspection:
    return Inspection(file.frame, file.output, detail=why)
