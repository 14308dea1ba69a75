import csv
import json
import random
from collections import Counter

import pytest
from PIL import Image

from cuebot_py.planning.workload import at_demand, read_hosts, read_tasks
from cuefarm import InvalidInput
from cuefarm.model.settings import POLICIES
from tests.support.studio import run_cli

HOSTS = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,V100\nb,8000,1024,1,T4\n"
HEADING = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
TASKS = (
    HEADING
    + "pair,1000,1,2,1000,\nlate,1000,1,1,500,V100\nhalf,1000,1,1,500,T4|P4\ncpu,500,0,0,0,\n"
)


@pytest.fixture
def simulate(tmp_path):
    def run(*options, hosts=HOSTS, tasks=TASKS, status=0):
        (tmp_path / "hosts.csv").write_text(hosts)
        (tmp_path / "tasks.csv").write_text(tasks)
        files = ["--hosts", "hosts.csv", "--tasks", "tasks.csv"]
        return run_cli("simulate", *files, *options, cwd=tmp_path, status=status)

    return run


def test_tasks_arrive_in_file_order_and_the_reports_agree(simulate, tmp_path):
    figures = json.loads(simulate("--json", "--placements", "out.csv", "--plot", "out.png").stdout)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["task,host,gpus", "pair,a,0|1", "half,b,0", "cpu,a,"]
    assert (figures["dropped"], figures["gpu_allocated_percent"]) == (1, 83.33)
    with Image.open(tmp_path / "out.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 10
    assert "83.33%" in simulate().stdout


def random_workload():
    rng = random.Random(1)
    hosts = {
        f"h{n}": (rng.choice([16, 64]) * 1000, rng.choice([2, 4, 8]), rng.choice("AB"))
        for n in range(30)
    }
    kinds = [(0, 0), (1, 250), (1, 470), (1, 700), (1, 1000), (1, 1000), (2, 1000), (4, 1000)]
    tasks = {
        f"t{n}": (rng.choice([2, 6]) * 1000, *rng.choice(kinds), rng.choice(["", "", "A"]))
        for n in range(200)
    }
    return hosts, tasks


@pytest.mark.parametrize("policy", POLICIES)
def test_nothing_is_overbooked_and_nothing_that_fits_is_dropped(simulate, tmp_path, policy):
    hosts, tasks = random_workload()
    simulate(
        *("--policy", policy, "--placements", "out.csv"),
        hosts=HOSTS.split()[0]
        + "".join(f"\n{n},{c},999,{g},{m}" for n, (c, g, m) in hosts.items()),
        tasks=HEADING + "".join(f"{n},{c},1,{g},{m},{s}\n" for n, (c, g, m, s) in tasks.items()),
    )
    placed = {
        row["task"]: row for row in csv.DictReader((tmp_path / "out.csv").read_text().split())
    }
    used = Counter()
    for name, (millicores, gpus, milli, model) in tasks.items():
        fitting = {}
        for host, (capacity, count, its_model) in hosts.items():
            cards = {str(n) for n in range(count) if used[host, str(n)] + milli <= 1000}
            suits = not gpus or (model in ("", its_model) and len(cards) >= gpus)
            if suits and used[host] + millicores <= capacity:
                fitting[host] = cards
        assert (name in placed) == bool(fitting)
        if row := placed.get(name):
            cards = set(filter(None, row["gpus"].split("|")))
            assert (len(cards), cards <= fitting[row["host"]]) == (gpus, True)
            used.update({row["host"]: millicores} | {(row["host"], n): milli for n in cards})
    assert 0 < len(placed) < len(tasks)


@pytest.mark.parametrize("wanted", [1600, 100_000])
def test_a_demand_is_met_by_dropping_or_copying_and_a_seed_repeats_it(tmp_path, wanted):
    (path := tmp_path / "tasks.csv").write_text(TASKS)
    tasks = at_demand(read_tasks(path), wanted, seed=3)
    assert wanted - 2000 < sum(task.gpu_milli for task in tasks) <= wanted
    assert len({task.name for task in tasks}) == len(tasks)
    assert (
        tasks
        == at_demand(read_tasks(path), wanted, seed=3)
        != at_demand(read_tasks(path), wanted, seed=4)
    )


@pytest.mark.parametrize(
    "data",
    [
        TASKS.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        f"Tasks, by name\n\n{TASKS}".encode(),
        TASKS.replace("1000", "1.00E+03").encode(),
        TASKS.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + TASKS.replace(",", " ; ").replace("cpu_milli", "CPU Milli")).encode(),
    ],
)
def test_a_file_is_read_however_a_spreadsheet_saved_it(tmp_path, data):
    (tmp_path / "clean.csv").write_text(TASKS)
    (tmp_path / "saved.csv").write_bytes(data)
    assert read_tasks(tmp_path / "saved.csv") == read_tasks(tmp_path / "clean.csv")


def test_models_may_be_named_as_in_a_job_file_and_a_share_needs_a_card(tmp_path):
    heading = "name,cpuMilli,memory_mib,num_gpu,gpu_milli,gpu_model\n"
    (path := tmp_path / "tasks.csv").write_text(heading + 'a,1,1,1,500,"L40, A10"')
    assert read_tasks(path)[0].shape.gpu_models == ("A10", "L40")
    path.write_text(heading + "a,1,1,0,500,")
    with pytest.raises(InvalidInput, match=r"line 2: .* Make num_gpu 1"):
        read_tasks(path)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("gpu,", "gpus,", "has no column 'gpu'"),
        ("b,8000", "b,8.000", "line 3: cpu_milli '8.000' must be a plain whole number"),
        ("b,8000", "b,8,000", "line 3: it has 6 cells"),
        ("b,8000", "b,", "line 3: cpu_milli is empty"),
        ("b,8", "Total,8", "looks like a sum"),
        ("b,8", "Total:,8", "looks like a sum"),
        ("b,8", "a,8", "line 3: sn 'a' was used before"),
        ("b,8", '"b,8', "Check its quotes"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, problem):
    (tmp_path / "hosts.csv").write_text(HOSTS.replace(old, new))
    with pytest.raises(InvalidInput, match=problem):
        read_hosts(tmp_path / "hosts.csv")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("--demand 130", "130% is 1.3"), ("--placements tasks.csv", "would be overwritten")],
)
def test_a_wrong_option_gets_its_remedy(simulate, options, remedy):
    assert remedy in simulate(*options.split(), status=2).stderr


def test_a_misspelt_optional_column_is_not_passed_over(tmp_path):
    (tmp_path / "tasks.csv").write_text(TASKS.replace("gpu_spec", "gpu_specs"))
    with pytest.raises(InvalidInput, match="Name it 'gpu_spec'"):
        read_tasks(tmp_path / "tasks.csv")
