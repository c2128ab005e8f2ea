"""The failures that reach a user as one plain message."""


class MazeJaxError(Exception):
    """A failure whose message is all a user needs."""

    exit_status = 3


class InputError(MazeJaxError, ValueError):
    """A bad file, config or command line."""

    exit_status = 2


class RunError(MazeJaxError):
    """Work that began and cannot go on, such as after a NaN or on a full disk."""


class Interrupted(MazeJaxError):
    """A signal stopped the work, and the work was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number
