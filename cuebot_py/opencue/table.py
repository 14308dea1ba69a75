"""The table of calls in docs/opencue.md. `python -m cuebot_py.opencue.table` prints it."""

from collections import defaultdict

from cuebot_py.opencue.port import served_calls


def table() -> str:
    methods = defaultdict(list)
    for call in served_calls():
        service, _, method = call.partition(".")
        methods[service].append(method)
    rows = [f"| {service} | {', '.join(listed)} |" for service, listed in methods.items()]
    return "\n".join(["| Service | Calls |", "|---|---|", *rows])


if __name__ == "__main__":
    print(table())
