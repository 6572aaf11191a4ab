"""Samples a folder of texts: text/LANGUAGE-NAME.txt, and translations in parallel/NAME.tsv."""

import lzma
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from sba_infer.errors import InputError, one_line, require
from sba_train.examples import Contrast

ENGLISH = "en"
LONGEST = 150  # bytes of UTF-8. A teacher's time goes by the token, and users' texts are short


@dataclass
class TextPool:
    """Distinct texts, by number."""

    numbers: dict[str, int] = field(default_factory=dict)
    languages: list[str] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)
    careful: set[int] = field(default_factory=set)  # the slow English teacher reads these too
    translations: list[tuple[int, int]] = field(default_factory=list)  # English first
    written: dict[int, tuple[str, str]] = field(default_factory=dict)  # paraphrase and near copy

    def add(self, text: str, language: str, repeats: int = 1, careful: bool = True) -> int:
        number = self.numbers.setdefault(text, len(self.numbers))
        if number == len(self.languages):
            self.languages.append(language)
            self.repeats.append(repeats)
        self.repeats[number] = max(self.repeats[number], repeats)
        if careful:
            self.careful.add(number)
        return number

    def add_example(self, pair: tuple[Contrast, Contrast]) -> None:
        """A text with its paraphrase and near copy, in English and in Chinese."""
        english, chinese = ([self.add(text, e.language) for text in e[2:]] for e in pair)
        self.translations += zip(english, chinese, strict=True)
        self.written |= {english[0]: pair[0][3:], chinese[0]: pair[1][3:]}


def sample(folder: Path, quotas: dict[str, Any]) -> TextPool:
    simplify = require("opencc", "train").OpenCC("t2s").convert
    corpus = TextPool()
    for kind, pattern in (("text", "*.txt*"), ("parallel", "*.tsv*")):
        for path in sorted((folder / kind).glob(pattern)):
            name, lines = path.name.split(".")[0], _read_lines(path)
            languages = [name.split("-")[0]] if kind == "text" else lines.pop(0).split("\t")
            if kind == "parallel" and (len(languages) != 2 or languages[0] != ENGLISH):
                raise InputError(f"{path} must start with a header of en, a tab and a language.")
            if "zh" in languages:  # as the tokenizer will, so that no text is encoded twice
                lines = simplify("\n".join(lines)).split("\n")
            quota = quotas.get(kind, {}).get(name, {})
            for rank, row in enumerate(_shuffled(lines, len(languages))[: quota.get("lines")]):
                careful = rank < quota.get("careful", len(lines))
                numbers = [
                    corpus.add(text, language, quota.get("repeats", 1), careful)
                    for text, language in zip(row, languages, strict=True)
                ]
                if kind == "parallel":
                    corpus.translations.append((numbers[0], numbers[1]))
    if not corpus.numbers:
        raise InputError(f"{folder} has no texts. Put them in text/LANGUAGE-NAME.txt, one a line.")
    return corpus


def _read_lines(path: Path) -> list[str]:
    try:
        with (lzma.open if path.suffix == ".xz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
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
