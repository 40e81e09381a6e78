"""The errors that are meant for the user."""


class MaelstromError(Exception):
    """Says what was wrong, where, and what to do. The command line prints it without a trace."""


class Ambiguous(MaelstromError):
    """A value has two readings. A saved state may hold it, and there it stands for `saved_as`."""

    def __init__(self, text: str, one: str, other: str, saved_as: str) -> None:
        super().__init__(f"{text!r} may mean {one} or {other}: write the one that is meant")
        self.saved_as = saved_as


class NotFound(MaelstromError):
    """There is no such peer."""


class Conflict(MaelstromError):
    """The request is sound, but clashes with how things stand."""


class Deposed(MaelstromError):
    """Another of the rack's controllers has taken over."""


class Unreachable(MaelstromError):
    """Nothing answered, as opposed to a refusal."""
