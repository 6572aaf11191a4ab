"""Users' text in messages, made safe for a terminal, and the logger that carries them."""

import logging

log = logging.getLogger("sba_infer.data")

_SHOWN_CHARS = 60


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    return f'"{printable(text[:_SHOWN_CHARS])}{"..." if len(text) > _SHOWN_CHARS else ""}"'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
