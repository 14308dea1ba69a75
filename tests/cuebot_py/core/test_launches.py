"""What a real shell makes of the commands that the dispatcher sends."""

import subprocess

import pytest


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo {frame}>out; cat out", "7\n"),
        ("echo #IFRAME#>>out; cat out", "7\n"),
        ("sh -c 'echo {end}</dev/null'", "7\n"),
        ("printf '[%s]' {gpus} '{gpus}' \"a{gpus}\" {frame}", "[][][a][7]"),
        (["sh", "-c", "printf '[%s]' {gpus} \"$0\"", "{gpus}"], "[][]"),
        ("echo '<{frame}>' $(({frame}>5)) {{frame}}", "<7> 1 {frame}\n"),
        ("cat <<EOF\n<{frame}>{gpus}\nEOF", "<7>\n"),
        ('S=a; echo $S{frame} "$S{frame:04}_b" $S#ZFRAME# $S{frames}.', "a7 a0007_b a0007 a7.\n"),
        ("S=a; echo '$S{frame}' \\$S{frame} ${S}{frame} $S{{frame}}", "$S7 $S7 a7 a{frame}\n"),
        ("S=a sh -c 'echo $S{frame}'; S=b sh -c \"echo \\$S{frame}\"", "a7\nb7\n"),
        ("S=a; cat <<EOF\n$S{frame} `echo $S{end}`\nEOF", "a7 a7\n"),
        ("CAM_7=left; echo $CAM_{frame}", "left\n"),
    ],
)
def test_a_tokens_value_stays_one_word(rig, tmp_path, command, expected):
    rig.join()
    rig.submit(command, frames=7)
    assert subprocess.check_output(rig.launched[0].command, cwd=tmp_path, text=True) == expected


def test_a_negative_frame_follows_a_variable_too(rig):
    rig.join()
    rig.submit("S=a; echo $S{frame}", frames=-7)
    assert subprocess.check_output(rig.launched[0].command, text=True) == "a-7\n"


def test_a_long_script_is_not_read_on_the_dispatchers_loop(rig):
    rig.join()
    rig.submit("echo {frame}>out;" * 1000, frames=7)
    assert rig.launched[0].command[2] == "echo 7>out;" * 1000
