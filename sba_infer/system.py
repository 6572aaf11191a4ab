"""Where Windows differs from Linux and macOS."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Callable

WINDOWS = sys.platform == "win32"
FLUSHABLE = os.O_RDWR if WINDOWS else os.O_RDONLY  # how a file must be open for fsync
HELD_OPEN = "another program, such as Excel, has it open"


def is_held_open(error: OSError) -> bool:
    """Whether a rename failed because Windows replaces no file that is open."""
    return getattr(error, "winerror", 0) in (5, 32) and error.filename2 is not None


def on_hangup(handler: Callable[..., None]) -> None:
    """Handles SIGHUP, where there is one."""
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, handler)


def command_line(*words: object) -> str:
    """A command to paste into this system's shell. Windows' cmd knows only double quotes."""
    if WINDOWS:
        return " ".join(w if re.fullmatch(r"[\w\\/:.-]+", w) else f'"{w}"' for w in map(str, words))
    return shlex.join(map(str, words))
