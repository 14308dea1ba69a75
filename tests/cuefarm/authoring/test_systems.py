"""Jobs that are written on one system and run on the other."""

import pytest

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.authoring.mistakes import mistakes_in
from cuefarm.client.config import Config, config_text, load_config
from cuefarm.model.edits import edited_layer
from cuefarm.model.route import Route
from cuefarm.values.paths import joined


def specs(command, **fields):
    job = cuefarm.Job("job")
    job.add_layer("main", command, **fields)
    return job_spec(job)


def test_linux_is_stored_as_nothing_so_that_an_older_server_takes_it():
    assert [specs("a", os=each).layers[0].os for each in ("Linux", "WINDOWS")] == [None, "windows"]
    with pytest.raises(cuefarm.InvalidInput, match="windows"):
        specs("a", os="win")


@pytest.mark.parametrize("system", ["windows", "any"])
def test_lines_that_cmd_would_drop_are_refused(system):
    with pytest.raises(cuefarm.InvalidInput, match="only the first"):
        specs("one\ntwo", os=system)
    with pytest.raises(cuefarm.InvalidInput, match="only the first"):
        edited_layer(specs("a", setup="one\ntwo").layers[0], {"os": system})


def test_a_sweeps_values_are_quoted_for_cmd():
    spec = specs('go {v} "in {v}"', sweep={"v": ["a&b", "7"]}, os="windows")
    assert [x.command[0] for x in spec.layers] == ['go "a&b" "in a&b"', 'go 7 "in 7"']
    with pytest.raises(cuefarm.InvalidInput, match="Submit it again"):
        edited_layer(spec.layers[0], {"os": "linux"})
    assert edited_layer(spec.layers[1], {"os": "linux"}).os is None


@pytest.mark.parametrize(("value", "system"), [("a b", "any"), ("%PATH%", "windows")])
def test_a_value_that_a_line_cannot_hold_needs_a_list(value, system):
    with pytest.raises(cuefarm.InvalidInput, match="as a list"):
        specs("go {v}", sweep={"v": [value]}, os=system)
    assert specs(["go", "{v}"], sweep={"v": [value]}, os=system).layers[0].command[1] == value


def test_a_line_for_windows_is_not_read_as_one_for_sh():
    assert mistakes_in(specs("render | tee log", os="any"))
    assert not mistakes_in(specs("render | tee log", os="windows"))


def test_a_wrapper_keeps_the_backslashes_of_its_paths():
    wrapper = r"""C:\rez\env.exe "\\nas\my tools" --in=D:\a 'E:\b' c\ d"""
    words = r"C:\rez\env.exe", r"\\nas\my tools", r"--in=D:\a", r"E:\b", "c d"
    assert specs("a", wrapper=wrapper).layers[0].wrapper == words


@pytest.mark.parametrize("folder", [r"Z:\show", "z:/show", r"\\nas\show", "/show"])
def test_a_folder_of_either_system_stays_as_it_is(folder):
    assert job_spec(cuefarm.Job("job", cwd=folder)).cwd == folder


def test_an_output_is_joined_by_its_own_systems_rules():
    assert joined(r"Z:\show", "out/a.exr") == r"Z:\show\out\a.exr"
    assert joined("/show", r"Y:\a.exr") == r"Y:\a.exr"
    assert joined(r"Z:\show", "/mnt/a.exr") == "/mnt/a.exr"


def test_a_clients_map_is_saved_and_read_back(tmp_path):
    config = Config(Route(("127.0.0.1:1",)), "token", {"/show": r"\\nas\é", r"Y:\a": "Z:"})
    (path := tmp_path / "client.toml").write_text(config_text(config))
    assert load_config(path=path).path_map == config.path_map
    path.write_text("token = 't'\nmap_path = ['show=Z:']")
    with pytest.raises(cuefarm.InvalidInput, match=r"line 2.*map_path 'show=Z:' is not valid"):
        load_config(path=path)
