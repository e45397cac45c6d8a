"""The errors that mtp2opt raises."""

from typing import Any


class Mtp2Error(Exception):
    """The base of every error that mtp2opt raises."""


class InputError(Mtp2Error, ValueError):
    """An argument or a file is not valid; the message names the cause."""


class UnsupportedError(InputError):
    """A solver cannot take this problem; the message names one that can."""


class InfeasibleError(Mtp2Error):
    """The constraints provably have no solution; the message names those that conflict."""


class NotConvergedError(Mtp2Error):
    """No answer passed the certificate.

    Attributes
    ----------
    result
        The best uncertified result, or None if the solver produced none.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
