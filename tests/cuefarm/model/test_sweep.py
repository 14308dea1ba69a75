import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.model.spec_checks import check_job
from cuefarm.values.parameters import filled_command


def layers(sweep, command="x {a} {b}", **fields):
    job = cuefarm.Job("j")
    job.add_layer("w", command, sweep=sweep, **fields)
    check_job(spec := job_spec(job))
    return spec.layers


@pytest.mark.parametrize(
    "sweep",
    [
        {"a": [0.5, 1], "b": range(8, 10)},
        {"a": "0.5, 1", "b": "8-9"},
        {"a": "0.5,1", "b": "8,9"},
        {"a": ("0.5", "1"), "b": np.arange(8, 10)},
        " a=0.5,1; b = 8-9x1;",
    ],
)
def test_each_way_of_writing_it_gives_a_layer_for_each_combination(sweep):
    made = layers(sweep, outputs="{a}/{b:02}.{frame}.exr", env={"B": "{b}"}, setup=["s", "{a}"])
    assert [x.name for x in made] == ["w.a=0.5.b=8", "w.a=0.5.b=9", "w.a=1.b=8", "w.a=1.b=9"]
    second = made[1]
    assert (second.group, second.parameters) == ("w", {"a": "0.5", "b": "9"})
    assert (second.command, second.setup) == (("x 0.5 9",), ("s", "0.5"))
    assert (second.outputs, second.env) == (("0.5/09.{frame}.exr",), {"B": "9"})


def test_values_that_are_unfit_for_a_name_are_numbered():
    assert [x.name for x in layers({"a": ["/p/1", "x y"], "b": [1]})] == ["w.a-1.b=1", "w.a-2.b=1"]
    long = {f"name{n}": ["v" * 30] for n in range(6)} | {"a": [1, 2]}
    assert [x.name for x in layers(long)] == ["w.1", "w.2"]


def test_other_braces_are_left_alone_and_a_layer_without_a_sweep_has_no_such_tokens():
    command = ["x", "{a}", "{{a}}", "${a}", "{c}", "{{frame}}", "{frame}"]
    [swept], [plain] = layers({"a": [1]}, command), layers(None, command)
    assert swept.command == ("x", "1", "{a}", "${a}", "{c}", "{{frame}}", "{frame}")
    assert (plain.command, plain.group) == (tuple(command), None)


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("printf %s. {a}", "{}."),
        ("printf %s. '<{a}>' \"<{a}>\"", "<{0}>.<{0}>."),
        ('S=s; printf %s. $S{a} "$S{a}"', "s{0}.s{0}."),
        ("printf %s. {a}>&1", "{}."),
        ("sh -c 'printf %s. {a}'", "{}."),
        ("cat <<END\n{a}.\nEND", "{}.\n"),
    ],
)
@given(st.text("a7 '\"$`\\;*>{}#", max_size=6) | st.just("{a}"))
def test_a_value_reaches_the_program_as_it_is_wherever_it_stands_in_a_script(
    script, printed, value
):
    command = filled_command(["sh", "-c", script], {"a": value})
    assert subprocess.check_output(command, text=True, env={}) == printed.format(value)


def test_a_number_can_be_reckoned_with():
    command = filled_command(["sh", "-c", "echo $(( {a} * 2 )) {b}"], {"a": "21", "b": "x  y"})
    assert subprocess.check_output(command, text=True) == "42 x  y\n"


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"a": []}, "no value for 'a'"),
        ({"a": [1, "1"]}, "has '1' twice"),
        ({"a": 3}, "Give a list"),
        ({"a": {1, 2}}, "Give a list"),
        ({"a": [None]}, "each value of sweep"),
        ({"frame": [1]}, "a token already"),
        ({"my gain": [1]}, "letters, digits or _"),
        ({"a": range(10**12)}, "over 2,000 combinations"),
        ({"a": range(50), "b": range(50)}, "over 2,000 combinations"),
        ({"a": ["x" * 5000]}, "over 4,000 bytes"),
        ([1, 2], "not a mapping"),
        ("a=1 b=2", "Write it like"),
        ("a=1; a=2", "'a' twice"),
    ],
)
def test_what_cannot_be_swept_is_refused(sweep, message):
    with pytest.raises(cuefarm.InvalidInput, match=message) as refusal:
        layers(sweep)
    assert (refusal.value.field, refusal.value.layer) == ("sweep", "w")


def test_combinations_that_would_do_or_write_the_same_are_pointed_out():
    with pytest.warns(cuefarm.MistakeWarning, match="sweeps 'c', but its command never"):
        layers({"c": [1, 2]})
    with pytest.warns(cuefarm.MistakeWarning, match="same outputs for each 'a'"):
        layers({"a": [1, 2]}, outputs="out.exr")
    with pytest.raises(cuefarm.InvalidInput, match="same outputs for each 'a'"):
        layers({"a": [1, 2]}, outputs="out.exr", skip_existing=True)


@pytest.mark.parametrize(
    "values", ["0.5 1 2", "0.1-0.5x0.1", "1..3", "8 \u2013 9", "1 to 3", "1; 2", ["1-3"]]
)
def test_numbers_that_were_taken_for_one_value_are_pointed_out(values):
    with pytest.warns(cuefarm.MistakeWarning, match="sweeps 'a' over the one value"):
        assert len(layers({"a": values})) == 1


def test_a_range_that_loses_its_zeros_is_pointed_out(recwarn):
    layers({"a": "0-2", "b": ["1920x1080"]})
    assert not recwarn
    with pytest.warns(cuefarm.MistakeWarning, match="token like {name:03}"):
        layers({"a": "010-030x10"})


@pytest.mark.parametrize("values", ["1,2,3", "1,2,3, 10,20,30", "0.5,1, 2", "0 0, 10 -5"])
def test_values_that_commas_plainly_part_are_taken_as_typed(values, recwarn):
    swept = [layer.parameters["a"] for layer in layers({"a": values})]
    assert (swept, recwarn.list) == ([each.strip() for each in values.split(",")], [])


def test_what_may_be_decimal_commas_is_pointed_out():
    with pytest.warns(cuefarm.MistakeWarning, match="'0,5' is taken for two values"):
        assert len(layers({"a": "0,5, 1,25"})) == 4
