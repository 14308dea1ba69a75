import re

import pytest

from cuebot_py.core.providers import Provider
from cuebot_py.dispatch.providers.file import read_providers
from cuefarm import InvalidInput
from tests.support.paths import ROOT

SIZE = '[cloud]\nmax_hosts = 2\ncores = 8\nmemory = "32G"\n'
COMMANDS = 'start = ["up", "{host}"]\nstop = ["down", "{host}"]\n'


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "providers.toml").write_text(text, encoding)
        return read_providers(tmp_path / "providers.toml")

    return from_text


def test_the_example_in_deploy_and_those_in_the_manual_are_read(read):
    cluster, cloud = read_providers(ROOT / "deploy/providers.toml").values()
    assert cluster.provider == Provider(
        "cluster", 20, 16_000, 65_536, (("A100", 40_960),) * 2, can_check=True
    )
    assert (cloud.provider.tags, cloud.start_words) == (("cloud",), ("./cloud-start", "{host}"))
    blocks = re.findall(
        r"^```toml\n(.*?)^```", (ROOT / "docs/providers.md").read_text(), re.M | re.S
    )
    assert len([read(block) for block in blocks]) >= 2


def test_a_file_as_people_type_and_save_it_gives_the_same(read):
    typed = '["cloud"]\r\nMax-Hosts = "2"\r\nCores = 8.0\r\nmemory = "32 GB"\r\ngpus = "none"\r\n'
    assert read(typed + COMMANDS, "utf-16") == read(SIZE + 'idle = "00:05:00"\n' + COMMANDS)


@pytest.mark.parametrize(
    "options",
    ['["-p", "gpu", "--comment=a b"]', '["-p gpu", "--comment=a b"]', "\"-p gpu '--comment=a b'\""],
)
def test_options_of_sbatch_may_be_words_pairs_or_a_line(read, options):
    assert read(f"{SIZE}slurm = {options}")["cloud"].options == ("-p", "gpu", "--comment=a b")


def test_sbatch_is_asked_for_a_hosts_size_unless_the_admin_asks_in_another_way(read):
    def sizes(options):
        words = read(f"{SIZE}gpus = 2\nslurm = {options}")["cloud"].sbatch_options("cloud-1")
        return [word for word in words if re.match(r"--(cpus|mem|gres|gpus)|-c", word)]

    assert sizes("[]") == ["--cpus-per-task=8", "--mem=32768M", "--gres=gpu:2"]
    theirs = ["-c16", "--mem-per-gpu=16G", "--gpus=a100:2"]
    assert sizes(theirs) == theirs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "it has no pool"),
        (SIZE + COMMANDS + 'gpus = ""', "^[^,]*, line 7: gpus is empty"),
        ("max_hosts = 2", "line 1: max_hosts is not a pool's table"),
        ("[pools.cloud]\nmax_hosts = 2", r"its name alone, as in \[cloud\]"),
        ("[cloud]\ncores = 8", "line 1: pool 'cloud' lacks max_hosts"),
        (SIZE, "either slurm, or both start and stop"),
        (SIZE + 'start = ["up"]', "either slurm, or both start and stop"),
        (SIZE + COMMANDS + "slurm = []", "either slurm, or both start and stop"),
        (SIZE + COMMANDS + 'agent = ["x"]', "line 7: agent is for slurm"),
        (SIZE + COMMANDS + "max_host = 3", "line 7: .* Did you mean 'max_hosts'"),
        (SIZE + COMMANDS + "idle = 300", "line 7: idle '300' is not a duration"),
        (SIZE + COMMANDS + "gpus = 1.5", "line 7: gpus '1.5' must be a whole number"),
        (SIZE + COMMANDS + 'gpus = "A100"', "line 7: gpus 'A100' is not MODEL:MEMORY"),
        (SIZE.replace("2", "-1", 1) + COMMANDS, "line 2: max_hosts '-1' must be a whole number"),
        (SIZE.replace('"32G"', "32") + COMMANDS, "line 4: memory '32' has no unit"),
        (SIZE.replace("8", "[8, 16]") + COMMANDS, "line 3: cores must be one value"),
        (SIZE.replace("cloud", '"a/b"') + COMMANDS, "providers.toml: pool 'a/b' holds '/'"),
        (SIZE + 'start = "up {host}"\nstop = ["x"]', "line 5: start must be a list of words"),
        (SIZE + 'start = []\nstop = ["x"]', "line 5: start names no program"),
        (SIZE + 'slurm = ["partition=gpu"]', "line 5: slurm 'partition=gpu' is not an option"),
        (SIZE + 'slurm = {partition = "gpu"}', "line 5: slurm must be a list of words"),
        (SIZE + 'slurm = ["-Jrender"]', "finds each job by a name of its own"),
        (SIZE + 'slurm = "--clusters=b"', "Set SLURM_CLUSTERS"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_its_remedy(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)
