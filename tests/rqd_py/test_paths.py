"""A mapped path reaches the program as it was typed, wherever a real shell finds it."""

import random
import shlex
import subprocess

import pytest

from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import Launch
from cuefarm.values.cmd_lines import CMD
from cuefarm.values.paths import parse_path_map
from rqd_py.paths import as_linux_names_it, with_paths_mapped
from tests.support.needs import need_program

PIECES = [*" \t\n'\"\\$`*?[]{}()<>|&;#~!,=%é", "$HOME", "$(echo x)", "<(", "\\\\", "a", "b", "/c"]

# Each prints the path /show/x, and nothing else, in brackets.
SHOW = "printf '[%s]'"
PLACES = [
    f"{SHOW} /show/x",
    f"{SHOW} '/show/x'",
    f'{SHOW} "/show/x"',
    f"""{SHOW} '/sh'"ow"/x""",
    f"{SHOW} \\/show/x",
    f'P=/show/x; {SHOW} "$P"',
    f'{SHOW} "$(printf %s /show/x)"',
    f'{SHOW} "$(printf %s "/show/x")"',
    f'{SHOW} "$(case a in a) printf %s /show/x;; esac)"',
    f'{SHOW} "`printf %s /show/x`"',
    f'{SHOW} "`printf %s \\"/show/x\\"`"',
    f"P=`printf %s '/show/x'`; {SHOW} \"$P\"",
    f'P=`Q=\\`printf %s /show/x\\`; printf %s "$Q"`; {SHOW} "$P"',
    f"{SHOW} ${{UNSET:-/show/x}}",
    f'{SHOW} "${{UNSET:-/show/x}}"',
    f'P=/show/x; {SHOW} "/show${{P#/show}}"',
    f"# it's a comment on /show\n: $((1 << 2)) a#'b'; {SHOW} \\\n /show/x",
    f'P=$(cat <<EOF\n/show/x\nEOF\n); {SHOW} "$P"',
    f"P=$(cat <<'EOF'\n/show/x\nEOF\n); {SHOW} \"$P\"",
    f'P=$(cat <<EOF\n$(printf %s "/show/x")\nEOF\n); {SHOW} "$P"',
    f": <<-A <<\\B\n\tit's\n\tA\n\"\nB\n{SHOW} /show/x",
    f"trap {shlex.quote(f'{SHOW} /show/x')} EXIT",
]
BASH_PLACES = [
    f"{SHOW} $'/show/x'",
    f'{SHOW} "$(cat <<< /show/x)"',
    f"(( 1 << 2 ))\n{SHOW} /show/x",
]


def in_double_quotes(script):
    return '"' + "".join(f"\\{char}" if char in '\\$`"' else char for char in script) + '"'


WRAPPERS = [
    lambda script, shell, n: f"{shell} -c {shlex.quote(script)}",
    lambda script, shell, n: f"env A=1 {shell} -o noglob -ec {in_double_quotes(script)} name",
    lambda script, shell, n: f"LC_ALL=C command eval {shlex.quote(script)}",
    lambda script, shell, n: f"if true; then eval {shlex.quote(script)}; fi",
    lambda script, shell, n: f"{shell} 2>&1 <<'END{n}'\n{script}\nEND{n}",
]


def mapped(*items, command=("true",), system="linux", **fields):
    blank = Launch("id", tuple(command), {}, "ann", "/", False, 0, "log", {}, 1, None, None, ())
    values = {name: getattr(blank, name) for name in Launch.__slots__} | fields
    return with_paths_mapped(Launch(**values), parse_path_map(items), system)


def printed(command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_any_target_stays_one_word_in_any_place(shell, tmp_path):
    need_program(shell)
    rng = random.Random(shell)
    for place in (PLACES + BASH_PLACES * (shell == "bash")) * 10:
        target = "/mnt/" + "".join(rng.choices(PIECES, k=rng.randint(1, 6))) + "z"
        script = place
        for depth in range(rng.randint(0, 2)):
            script = rng.choice(WRAPPERS)(script, shell, depth)
        command = mapped(f"/show={target}", command=[shell, "-c", script]).command
        assert printed(command, tmp_path) == f"[{target}/x]", command
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "start", ["/bin/sh -c", "bash -lc", "nice bash --norc -euo pipefail -c --", "su ann -c"]
)
def test_only_the_script_of_a_list_gets_quotes(start):
    launch = mapped(
        "/show=/my show",
        command=[*start.split(), "ls /show/a", "/show/b"],
        env={"A": "x:/show"},
        cwd="/show",
        required_files=("/show/c",),
    )
    assert launch.command[-2:] == ("ls '/my show'/a", "/my show/b")
    assert (launch.env["A"], launch.cwd) == ("x:/my show", "/my show")
    assert launch.required_files == ("/my show/c",)


@pytest.mark.parametrize("start", ["python -c", "bash render.sh -c", "echo sh -c"])
def test_another_programs_option_is_no_script(start):
    assert mapped("/show=/my show", command=[*start.split(), "/show"]).command[-1] == "/my show"


@pytest.mark.parametrize(
    "script", ['ls $A/show "$A"/show ${A}/show ${A//show/x} /shows /old/show', "ls /my show"]
)
def test_what_only_looks_like_the_prefix_is_left_alone(script):
    assert mapped("/show=/a", "/my show=/b", command=["sh", "-c", script]).command[2] == script


def test_a_prefix_with_a_space_is_found_however_it_is_quoted(tmp_path):
    script = rf"""{SHOW} /my\ show/a "/my show"/b /my' 'show/c"""
    command = mapped("/my show=/mnt", command=["sh", "-c", script]).command
    assert printed(command, tmp_path) == "[/mnt/a][/mnt/b][/mnt/c]"


def test_a_target_that_would_end_a_here_document_is_refused():
    with pytest.raises(InvalidInput, match="here-document"):
        mapped("/show=/a\nEOF\nb", command=["sh", "-c", "cat <<EOF\n/show\nEOF"])


@pytest.mark.parametrize(
    ("theirs", "word", "expected"),
    [
        (r"Z:\show", r"Z:\show\sq1\a.blend", "/mnt/sq1/a.blend"),
        ("z:/show/", r"--in=Z:\SHOW/my sq\A.blend", "--in=/mnt/my sq/A.blend"),
        ("Z:\\", r"z:\a\b;Z:/c;d\e", r"/mnt/a/b;/mnt/c;d\e"),
        ("Z:", "size z:4", "size z:4"),
        (r"Z:\show", r"Z:\shows\a", r"Z:\shows\a"),
        (r"Z:\show", r"f('Z:\\show\\a', '\n')", r"f('/mnt/a', '\n')"),
        (r"\\nas\show", r"\\NAS\Show\a", "/mnt/a"),
        (r"\\nas\show", r"//nas/show/a\b", "/mnt/a/b"),
        ("//nas/show", r"\\nas\show\a", "/mnt/a"),
        (r"\\nas\show", "http://nas/show/a", "http://nas/show/a"),
    ],
)
def test_a_drive_or_a_share_is_mapped(theirs, word, expected):
    assert mapped(f"{theirs}=/mnt", command=["render", word]).command[1] == expected


def test_a_windows_path_is_mapped_in_a_script_however_it_is_quoted(tmp_path):
    script = rf"""{SHOW} Z:\show\a\b 'z:\show\a\b' "Z:\\show\a"\b"""
    script += r" \\nas\show\a\b Z:\show\a\ b 'c\d'"
    launch = mapped(r"Z:\show=/m n", r"\\nas\show=/m n", command=["sh", "-c", script])
    assert printed(launch.command, tmp_path) == "[/m n/a/b]" * 4 + r"[/m n/a b][c\d]"


@pytest.mark.parametrize(
    "item", ["show=/mnt", "/show=mnt", "/show=Z:show", "/show=", "Z:show=/mnt", r"\\=/mnt"]
)
def test_a_map_that_is_not_between_absolute_paths_is_refused(item):
    with pytest.raises(InvalidInput, match="Write it like"):
        parse_path_map([item])


@pytest.mark.parametrize(
    ("rule", "word", "expected"),
    [
        (r"/show=Z:\show", "/show/sq1/a.blend", r"Z:\show\sq1\a.blend"),
        ("/show=z:/show/", "--in=/show/my sq/a", r"--in=z:\show\my sq\a"),
        ("/show=Z:", "/show", "Z:\\"),
        ("/show=Z:\\", "/show/a", r"Z:\a"),
        (r"/show=\\nas\show", "/show/a:/show/b", r"\\nas\show\a;\\nas\show\b"),
        (r"/show=Z:\show", "z:/show/a", "z:/show/a"),
        (r"/show=Z:\show", "-o /show/a/b -d 1/2", r"-o Z:\show\a\b -d 1/2"),
        (r"/show=Z:\show", "/show/a /y", r"Z:\show\a /y"),
        (r"/show=Z:\show", "/show/a http://b/c", r"Z:\show\a http://b/c"),
        (r"/show=Z:\show", "file:///show/a", "file://Z:/show/a"),
        (r"/show=Z:\show", "open('/show/new'), 1/2", "open('Z:/show/new'), 1/2"),
        (r"Z:\show=\\nas\show", "z:/SHOW/a\\b", r"\\nas\show\a\b"),
        (r"Z:\show=\\nas\show", r'["Z:\\show\\a"]', '["//nas/show/a"]'),
        (r"\\nas\show=Z:\show", "//NAS/Show/a", r"Z:\show\a"),
    ],
)
def test_a_path_is_mapped_to_a_drive_or_a_share(rule, word, expected):
    assert mapped(rule, command=["render", word], system="windows").command[1] == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("copy /y /show/a /show/b", r'copy /y "Z:\R&D\a" "Z:\R&D\b"'),
        ('type "/show/a b">/show/c', r'type "Z:\R&D\a b">"Z:\R&D\c"'),
        ("set OUT=/show/a&& go", r'set "OUT=Z:\R&D\a"&& go'),
        ("go /show/a/", r'go "Z:\R&D\a\\"'),
        ('go /show/"a b" --in="/show/c"', r'go "Z:\R&D\a b" --in="Z:\R&D\c"'),
        ("go %ROOT%/show", "go %ROOT%/show"),
    ],
)
def test_a_line_for_cmd_gets_its_quotes(line, expected):
    launch = mapped(r"/show=Z:\R&D", command=["wrap", "/show", *CMD, line], system="windows")
    assert launch.command == ("wrap", r"Z:\R&D", *CMD, expected)


def test_a_target_that_cmd_would_expand_is_refused():
    with pytest.raises(InvalidInput, match="as a list"):
        mapped(r"/show=Z:\100%", command=[*CMD, "dir /show"], system="windows")


def test_a_program_of_the_other_system_is_left_to_the_path_unless_a_rule_names_it():
    exe = r"C:\Program Files\Blender 4.2\blender.exe"
    assert mapped(command=[exe, "-b"]).command == ("blender", "-b")
    assert mapped(command=["wine", exe]).command == ("wine", exe)
    assert mapped(f"{exe}=/opt/4.2/blender", command=[exe]).command == ("/opt/4.2/blender",)
    assert mapped(command=["/opt/blender", "/b"], system="windows").command == ("blender", "/b")


def test_a_folder_on_windows_is_named_as_linux_hosts_name_it():
    rules = parse_path_map([r"Z:\show=\\nas\show", r"/show=\\nas\show", "/old=/new"])
    assert as_linux_names_it(r"\\NAS\show\logs", rules) == "/show/logs"
    assert as_linux_names_it(r"C:\logs", rules) == r"C:\logs"
    assert as_linux_names_it("/new/logs", rules) == "/new/logs"
