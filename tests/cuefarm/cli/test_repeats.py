"""No command drops a value of a repeated option, unless the option sets one value."""

import click
import pytest

from cuefarm.model.fields import JOB, JOB_EDITS, LAYER, LAYER_EDITS, NEEDS, Form
from tests.support.commands import every_command

COMMANDS = dict(every_command())
LISTS = (Form.LIST, Form.RANGE, Form.PATHS, Form.ENV, Form.AFTER)


def single_fields(*tables):
    return " ".join(key for table in tables for key, f in table.items() if f.form not in LISTS)


DAEMON = "settings data log_format"
# The options that set one value, of which the last counts. Any other must take every value.
SETTERS = {
    "demo": "output frames",
    "up": "data listen http policy",
    "run": f"layer {single_fields(JOB, LAYER)}",
    "blender": f"output blender camera view_layer {single_fields(JOB, LAYER)}",
    "edit": single_fields(JOB_EDITS, LAYER_EDITS),
    "service set": single_fields(NEEDS),
    "submit": single_fields(JOB),
    "wait": "timeout",
    "depend add": "when offset",
    "host set": "pool",
    "nimby on": "for",
    "pool set": """policy card_policy compute max_tenants slices card_memory target_load
        risk_margin prometheus preempt""",
    "show set": "cores gpus max_cores max_gpus",
    "limit set": "seats per",
    "target set": "url",
    "settings": "new_shows reserve_after webhook lost_after mass_silence retention artist_priority",
    "token create": "role user pool",
    "history": "count",
    "usage": "since until",
    "waste": "since",
    "forecast": "priority add_hosts",
    **dict.fromkeys(
        ("agent", "doctor"),
        f"""{DAEMON} name cores memory gpus gpu_variable pool log_root log_limit kill_grace
        report_interval owner_idle exit_when_idle sysroot umask frame_tmp picture_timeout
        picture_memory service_account""",
    ),
    **dict.fromkeys(("db backup", "db restore", "db upgrade"), f"{DAEMON} database"),
    "server": f"""{DAEMON} listen database advertise tls_cert tls_key tls_ca metrics opencue
        opencue_role opencue_rqd_logs opencue_rqd_port max_rate max_watchers policy
        providers http http_url free_seats_every""",
    "simulate": "hosts tasks policy demand seed placements plot",
}


def parsed(line):
    name = next(name for name in sorted(COMMANDS, reverse=True) if line.startswith(f"{name} "))
    return COMMANDS[name].make_context(name, line.removeprefix(name).split()).params


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_option_that_sets_one_value_keeps_the_last(name):
    keeping_the_last = {
        option.opts[0].removeprefix("--").replace("-", "_")
        for option in COMMANDS[name].params
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple)
    }
    assert keeping_the_last <= set(SETTERS.get(name, "").split()), "see cuefarm/cli/repeats.py"


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("edit a --first 1 --first 002", "first", "1, 002"),
        ("edit a --priority 1 --priority 2", "priority", "2"),
        ("kill a --layer b --layer b --frames 1 --frames 2", "layers", ("b",)),
        ("depend add a --on-frames 1 --on-frames 5", "on_frames", "1, 5"),
        ("usage --by show --by user", "by", "show, user"),
        ("usage --json", "by", "show,user,day"),
        ("token create a --role agent --host b* --host c*", "host", "b*, c*"),
        ("agent --serious-xids 48 --serious-xids 79", "serious_xids", "48, 79"),
        ("logs a --frame 0 --frame 0", "frame", 0),
    ],
)
def test_a_repeat_adds_to_a_list(line, key, value):
    assert parsed(line)[key] == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("logs a --frame 1 --frame 2", "--frame can name only one"),
        ("logs a --layer b --layer c", "--layer can name only one"),
        ("kill a --layer b --frames 1 --layer c --frames 2", "--layer and --frames are both"),
        ("depend add a --on-job b --on-layer c --on-job d --on-layer e", "--on-job and --on-layer"),
        ("nimby on --host a --gpu 0 --host b --gpu 1", "--host and --gpu"),
    ],
)
def test_a_repeat_with_no_clear_meaning_is_refused(line, words):
    with pytest.raises(click.UsageError, match=words):
        parsed(line)
