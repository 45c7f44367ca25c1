"""The errors that users see. Each message names its cause and place."""


class RealramError(Exception):
    """The base of every error that the library raises on purpose.

    `limit` names the setting that was passed, such as "max_gates", if that is the cause.
    """

    exit_status = 1

    def __init__(self, *args: object, limit: str | None = None) -> None:
        super().__init__(*args)
        self.limit = limit


class InputError(RealramError, ValueError):
    """Bad usage, a bad file, or a limit passed while reading one."""

    exit_status = 2


class ComputationError(RealramError):
    """A well-formed request that has no answer, such as conditioning on mass zero."""


class LimitError(ComputationError):
    """A limit passed while computing."""
