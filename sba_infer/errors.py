"""The errors that this project raises, and its one warning."""

import importlib
from types import ModuleType


class SbaError(Exception):
    """Base of every error that a caller can act on."""


class InputError(SbaError, ValueError):
    """A value, an option or a data file is wrong."""


class InputTypeError(SbaError, TypeError):
    """An argument, or one element of it, has the wrong type."""


class FormatError(SbaError, ValueError):
    """A stored file is missing, damaged, too new or not ours."""


class UnavailableError(SbaError, RuntimeError):
    """A package, a device or a download that the request needs is not there."""


class TruncationWarning(UserWarning):
    """A text has more tokens than the model reads."""


def kind_of(value: object) -> str:
    """What a message calls a value of the wrong type."""
    return "None" if value is None else type(value).__name__


def one_line(cause: object) -> str:
    """Another library's message, fit to go inside one of ours."""
    return " ".join(str(cause).split()).rstrip(".")


def printable(text: str) -> str:
    """Users' text for a message, with what a terminal would act on escaped."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(text: str, most: int = 60) -> str:
    return f'"{printable(text[:most])}{"..." * (len(text) > most)}"'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def how_to_install(extra: str) -> str:
    # The two onnxruntime packages overwrite each other's files.
    first = "pip uninstall onnxruntime (if you have it), then " if "onnx-cu" in extra else ""
    return (
        f"It comes with the '{extra}' extra: "
        f'in the sba-infer checkout, run {first}pip install ".[{extra}]"'
    )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{error.name} is not installed. {how_to_install(extra)}") from error
