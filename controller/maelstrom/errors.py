"""The errors that are meant for the user."""


class MaelstromError(Exception):
    """Says what was wrong, where, and what to do. The command line prints it without a trace."""


class NotFound(MaelstromError):
    """There is no such peer."""


class Conflict(MaelstromError):
    """The request is sound, but clashes with how things stand."""


class Deposed(MaelstromError):
    """Another of the rack's controllers has taken over."""
