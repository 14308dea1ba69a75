"""The commands that start a server in a slot, ask it for a frame, and end it.

The server reads one line for each frame from its file descriptor 3. It writes a line with an exit
status to descriptor 4 once it is ready, and after each frame. An empty line asks it to end. The
commands are for `sh`, which starts in a millisecond and is on every host.
"""

from collections.abc import Sequence

# A pipe that is opened both ways never blocks. That end is then closed, so that only the server
# holds it, and a reader learns at once when the server is gone.
_OPEN_PIPES = 'exec 3<>"$CUE_ENV.asked" 4<>"$CUE_ENV.done" 5<"$CUE_ENV.done"'
_AWAIT = 'exec 4>&-; read status <&5 || echo "Error: $0 has ended."; exit ${status:-1}'


def start_server(name: str, server: Sequence[str]) -> list[str]:
    """Returns a setup that starts the server, and ends when that is ready."""
    make_pipes = 'mkfifo "$CUE_ENV.asked" "$CUE_ENV.done" || exit'
    start = '("$@"; echo $? >&4) 5<&- &'
    return ["sh", "-c", f"{make_pipes}; {_OPEN_PIPES}; {start} {_AWAIT}", name, *server]


def ask_server(name: str, words: Sequence[str]) -> list[str]:
    """Returns a frame's command. Its line has these words, and then the frame and the attempt."""
    ask = r'printf "%s\n" "$* $CUE_IFRAME $CUE_ATTEMPT" >&3'
    return ["sh", "-c", f"{_OPEN_PIPES}; {ask}; {_AWAIT}", name, *words]


def end_server() -> list[str]:
    """Returns a teardown that waits for the server's end, past the status of a stopped frame."""
    wait = "exec 4>&-; while read line; do status=$line; done <&5; exit ${status:-0}"
    return ["sh", "-c", f"{_OPEN_PIPES}; echo >&3; {wait}"]
