"""The errors that users are meant to read."""

import re
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

R = TypeVar("R")


def redacted(text: str) -> str:
    """The text without the passwords and queries of any URL in it."""
    if "://" not in text:
        return text
    text = re.sub(r"\?\S*", "", text)
    # A secret key can hold a slash, where a host's port cannot.
    return re.sub(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*@|[^/\s]*@)", "", text)


class CnvscaleError(Exception):
    """A fault in the input or the surroundings. The message names the file, the cause and the cure."""


class DamagedStoreError(CnvscaleError):
    """Something in the store is not what its completion record says."""


class UnexpectedError(CnvscaleError):
    """An exception that no code foresaw. It holds its traceback as text, as it may come from another machine."""

    def __init__(self, what: str, traceback: str) -> None:
        super().__init__(what, traceback)
        self.what, self.traceback = what, traceback

    def __str__(self) -> str:
        return f"a fault in cnvscale ({self.what}); run again with --debug, and report the traceback"


class SamplesFailedError(CnvscaleError):
    """Some samples failed. The others are finished, and `cnvscale.open` gives their results."""

    def __init__(self, failures: dict[str, str]) -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        return "\n".join(
            f"{name} failed: {message.removeprefix(name + ': ')}" for name, message in self.failures.items()
        )


def explained(error: Exception) -> CnvscaleError:
    if isinstance(error, CnvscaleError):
        return error
    if isinstance(error, MemoryError):
        return CnvscaleError("out of memory; allow more, or use fewer --workers")
    what, lines = f"{type(error).__name__}: {error}".splitlines()[0], traceback.format_exception(error)
    return UnexpectedError(redacted(what), "".join(map(redacted, lines)))


def attempt(function: Callable[..., R], *arguments: Any) -> R | CnvscaleError:
    """Its result, or its fault: without the frames and causes, which hold arrays and may not survive pickling."""
    try:
        return function(*arguments)
    except Exception as error:
        fault = explained(error)
        return type(fault)(*fault.args)
