"""The failures that users can act on, each with its exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchError(Exception):
    """A failure whose message says what happened and what to do."""

    exit_code = 1

    def __init__(self, message: str, *, status: int = 0) -> None:
        super().__init__(message)
        # The HTTP status behind the failure, if there was one.
        self.status = status


class InputError(BenchError):
    """Bad input or configuration: trying again cannot help."""

    exit_code = 2


class ServiceError(BenchError):
    """An outside service failed: trying again may help."""

    exit_code = 75


class DamagedError(BenchError):
    """A stored object is damaged or gone. The next run rebuilds it."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Name the nearest choice, or all of them when none is near."""
    names = list(choices)
    if nearest := get_close_matches(word, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}."


def first_few(names: Iterable[object], most: int = 4) -> str:
    """A short list for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
