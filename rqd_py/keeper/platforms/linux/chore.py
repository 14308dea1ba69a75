"""Does work that may be slow or hang in a child of the keeper, so that no other frame waits."""

import mmap
import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress

_ANSWER_BYTES = 4096
_WAIT_SECONDS = 0.002


class Chore:
    """A child that runs one function, within a time limit. The function returns any trouble."""

    def __init__(self, work: Callable[[], str | None], seconds: float) -> None:
        self.pid: int | None = None
        """The child's pid, until the keeper has reaped it."""
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._answer = mmap.mmap(-1, _ANSWER_BYTES)
        try:
            self.pid = os.fork()
        except OSError as error:
            self._tell(str(error))
        if self.pid == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
                self._tell(work() or "")
            except Exception as error:
                self._tell(str(error))
            finally:
                os._exit(0)

    @property
    def is_over(self) -> bool:
        return not self.pid or time.monotonic() >= self._deadline

    def wait(self) -> str | None:
        """Blocks until it is over, and finishes it. This is not for the keeper's own process."""
        # It counts its waits and reads no clock, since its frame may be parked meanwhile.
        for _ in range(int(self._seconds / _WAIT_SECONDS)):
            if not self.pid or os.waitpid(self.pid, os.WNOHANG)[0]:
                self.pid = None
                break
            time.sleep(_WAIT_SECONDS)
        return self.finish()

    def finish(self) -> str | None:
        """Kills the child if it is still there, and returns what went wrong, if anything did."""
        with self._answer as answer:
            trouble = answer[: answer.find(b"\0", 0)].decode(errors="replace")
        if not self.pid:
            return trouble or None
        for target in (self.pid, -self.pid):
            with suppress(ProcessLookupError):
                os.kill(target, signal.SIGKILL)
        return f"it took over {self._seconds:g} s"

    def _tell(self, trouble: str) -> None:
        self._answer.write(trouble.encode(errors="replace")[: _ANSWER_BYTES - 1])
