"""The error of a message that did not arrive, whichever way it was sent."""


class Undelivered(Exception):
    """A message did not arrive. The error's text says why, and has no secret in it."""

    def __init__(
        self, trouble: str, *, refused: bool = False, final: bool = False, pause: float = 0
    ) -> None:
        super().__init__(trouble.rstrip("."))
        self.refused = refused
        """Whether the receiver is there, so that the fault may lie with this message."""
        self.final = final
        """Whether it must not be tried again, since someone may have it who would get repeats."""
        self.pause = pause
        """The seconds for which the receiver has asked to be left alone."""
