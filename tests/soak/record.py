"""The frames' own record of when and where they ran, and what must be true of it.

All append to one file, so its order is the order of events. The faults write there too.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

# A frame writes `start`, and `end` with its exit code. Every seventh fails its first attempt.
FRAME = """
note() { echo "$1 $CUE_JOB/$CUE_IFRAME $CUE_ATTEMPT $SOAK_HOST $2" >> record; }
trap 'note end stopped; exit 143' TERM
note start "$CUDA_VISIBLE_DEVICES/$CUE_GPU_SHARE"
sleep $SECONDS_EACH & wait $!
code=$(( CUE_IFRAME % 7 == 0 && CUE_ATTEMPT == 1 ))
trap '' TERM; note end $code; exit $code
"""


@dataclass
class Run:
    host: str
    cards: list
    share: float
    end: str | None = None


@dataclass
class Record:
    runs: dict = field(default_factory=lambda: defaultdict(dict))
    """By frame, and then by the attempt's number."""
    retried: Counter = field(default_factory=Counter)
    """Held frames, by a wrangler."""
    most_on_a_card: float = 0


def replay(lines, held_jobs):
    """Raises if a card was overbooked, or a frame ran twice where it must not."""
    record, live = Record(), {}
    for line in lines:
        match line.split():
            case ["start", frame, number, host, booked]:
                runs, (cards, share) = record.runs[frame], booked.split("/")
                assert int(number) not in runs, f"an attempt started twice: {line}"
                if frame.split("/")[0] in held_jobs:
                    unfailed = sum(run.end != "1" for run in runs.values())
                    assert unfailed <= record.retried[frame], f"a held frame ran twice: {line}"
                run = Run(host, cards.split(",") if cards else [], float(share))
                runs[int(number)] = live[frame, number] = run
                for card in run.cards:
                    load = sum(r.share for r in live.values() if r.host == host and card in r.cards)
                    assert load <= 1, f"a card is overbooked: {line}"
                    record.most_on_a_card = max(record.most_on_a_card, load)
            case ["end", frame, number, _, code]:
                if run := live.pop((frame, number), None):
                    run.end = code
            case ["off", host]:
                live = {key: run for key, run in live.items() if run.host != host}
            case ["retry", frame]:
                record.retried[frame] += 1
            case _:
                raise AssertionError(f"the record is garbled: {line!r}")
    assert not live, f"frames began and never ended: {live}"
    return record


def compare(record, frame, attempts):
    """What the farm says of a frame that is done, against what the frame said."""
    runs, told = record.runs[frame], {attempt.number: attempt for attempt in attempts}
    outcomes = [attempt.outcome for attempt in attempts]
    where = f"{frame}: the farm has {outcomes}, and the record {runs}"
    assert (outcomes.count("succeeded"), outcomes[-1]) == (1, "succeeded"), f"miscounted, {where}"
    assert runs.keys() <= told.keys(), f"an attempt ran that the farm does not know, {where}"
    for number, attempt in told.items():
        run = runs.get(number)
        if attempt.outcome != "lost":
            code = {"succeeded": "0", "failed": "1"}.get(attempt.outcome)
            assert (run and run.end) == code, f"a result was made up, {where}"
        if run:
            cards = list(map(str, attempt.gpu_indices))
            assert (run.host, run.cards) == (attempt.host, cards), f"it ran elsewhere, {where}"
