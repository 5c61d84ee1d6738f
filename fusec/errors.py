"""The errors that users can cause."""


class FusecError(Exception):
    """Base of every error that a user can cause. Its text is the whole message."""
