"""Does work that may be slow or hang on a thread, so that no other frame waits."""

import threading
import time
from collections.abc import Callable


class Chore:
    """A thread that runs one function, within a time limit. The function returns any trouble."""

    def __init__(self, work: Callable[[], str | None], seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._trouble: str | None = None
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    @property
    def is_over(self) -> bool:
        return not self._thread.is_alive() or time.monotonic() >= self._deadline

    def finish(self) -> str | None:
        """Returns what went wrong, if anything did. A thread that hangs is left to itself."""
        return f"it took over {self._seconds:g} s" if self._thread.is_alive() else self._trouble

    def _run(self, work: Callable[[], str | None]) -> None:
        try:
            self._trouble = work()
        except Exception as error:
            self._trouble = str(error)
