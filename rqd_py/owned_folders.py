"""Removes the folders that pruned jobs owned, with no more rights than their frames had.

That is done in a child, which can become the job's owner, and be ended if a file server hangs.
"""

import json
import logging
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from cuefarm.model.agent_messages import ExpiredFolder
from cuefarm.model.spec import OWNED_MARKER
from rqd_py.children import own_environment
from rqd_py.keeper.platforms import accounts, files, machine
from rqd_py.paths import mapped_path
from rqd_py.settings import Settings
from rqd_py.tasks import rights_of

_REMOVAL_SECONDS = 600

_log = logging.getLogger(__name__)


def remove_folders(folders: Iterable[ExpiredFolder], settings: Settings) -> None:
    """Removes those of the folders that this host sees, and logs any that it has to leave."""
    by_user: dict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        by_user[folder.user][folder.path] = mapped_path(folder.path, settings.path_map)
    for user, places in by_user.items():
        if (rights := rights_of(user, settings)) is None:
            continue
        try:
            troubles = subprocess.run(
                [sys.executable, "-m", __name__],
                input=json.dumps([rights, places]),
                stdout=subprocess.PIPE,
                text=True,
                env=own_environment(),
                timeout=_REMOVAL_SECONDS,
                **machine.detached(),
            ).stdout.splitlines()
        except (OSError, subprocess.TimeoutExpired) as error:
            troubles = [str(error)]
        for trouble in troubles:
            _log.warning("A folder of a pruned job of %s is left: %s.", user, trouble)


def _main() -> None:
    rights, places = json.load(sys.stdin)
    accounts.become(rights)
    for path, place in places.items():
        try:
            with suppress(FileNotFoundError):  # it has no marker, or is not on this host
                # Every host is told. The marker holds the path as which the folder was made.
                files.remove_if_marked(place, OWNED_MARKER, path.encode())
        except (OSError, RecursionError) as error:
            print(f"{place!a} ({getattr(error, 'strerror', error)})")


if __name__ == "__main__":
    _main()
