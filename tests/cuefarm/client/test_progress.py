from types import SimpleNamespace

from cuefarm.client.progress import JobProgress
from cuefarm.model.records.jobs import Wait


def test_layers_with_the_same_reason_share_a_line_that_is_printed_once(capsys):
    waits = [Wait(f"l{number}", 1, "It waits for job 'a'.") for number in range(500)]
    progress = JobProgress(
        SimpleNamespace(name="b", why=lambda: [*waits, Wait("odd", 1, "It is paused.")])
    )
    progress._explain()
    progress._explain()
    assert capsys.readouterr().err.splitlines() == [
        "Layers 'l0' and 499 others wait. It waits for job 'a'.",
        "Layer 'odd' waits. It is paused.",
    ]
