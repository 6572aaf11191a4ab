"""Samples a folder of texts: text/NAME.txt, and English with its Chinese in parallel/NAME.tsv."""

import lzma
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from sba_infer.errors import InputError, one_line

LONGEST = 210  # bytes of UTF-8. Training time goes by the token, and users' texts are short
TRANSFORMERS = {"english": 0, "multilingual": -1}  # and which side of a translation each reads


@dataclass
class TextPool:
    """Distinct texts, and what is known about them by their numbers."""

    numbers: dict[str, int] = field(default_factory=dict)
    repeats: list[int] = field(default_factory=list)  # how often an epoch has each
    read: dict[str, set[int]] = field(default_factory=dict)  # by each of the transformers
    translations: list[tuple[int, int]] = field(default_factory=list)  # English first
    paraphrases: dict[int, str] = field(default_factory=dict)

    def add(self, row: list[str], repeats: int, readers: Iterable[str] = ()) -> list[int]:
        """Adds a text, or an English text and its translation, and returns their numbers."""
        numbers = [self.numbers.setdefault(text, len(self.numbers)) for text in row]
        self.repeats += [0] * (len(self.numbers) - len(self.repeats))
        for number in numbers:
            self.repeats[number] = max(self.repeats[number], repeats)
        for reader in readers:
            self.read.setdefault(reader, set()).add(numbers[TRANSFORMERS[reader]])
        if len(numbers) == 2:
            self.translations.append((numbers[0], numbers[1]))
        return numbers


def sample(folder: Path, plan: dict[str, Any]) -> TextPool:
    """Takes from each file what the plan's quota for it says."""
    pool = TextPool()
    for kind, pattern, width in (("text", "*.txt*", 1), ("parallel", "*.tsv*", 2)):
        for path in sorted((folder / kind).glob(pattern)):
            quota, lines = plan[kind].get(path.name.split(".")[0], {}), _read_lines(path)
            if kind == "parallel" and lines.pop(0) != "en\tzh":
                raise InputError(f"{path} must start with a header of en, a tab and zh.")
            for rank, row in enumerate(_shuffled(lines, width)[: quota.get("lines")]):
                readers = [name for name in TRANSFORMERS if rank < quota.get(name, 0)]
                pool.add(row, plan["read_repeats"] if readers else 1, readers)
    if not pool.numbers:
        raise InputError(f"{folder} has no texts. Put them in text/NAME.txt, one a line.")
    return pool


def _read_lines(path: Path) -> list[str]:
    open_file = lzma.open if path.suffix == ".xz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            return file.read().splitlines() or [""]
    except (EOFError, UnicodeDecodeError, lzma.LZMAError) as error:
        raise InputError(
            f"{path} cannot be read ({one_line(error)}). It must be UTF-8, plain or as .xz."
        ) from error


def _shuffled(lines: list[str], width: int) -> list[list[str]]:
    """The usable rows, in an order that the quota does not change."""
    rows = [line.split("\t") for line in dict.fromkeys(lines)]
    Random(0).shuffle(rows)
    return [
        row
        for row in rows
        if len(row) == width and all(0 < len(text.strip().encode()) <= LONGEST for text in row)
    ]
