"""Checks and times the native segmenter against spacy-pkuseg: python -m sba_bench.segmenter"""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from sba_bench.speed.stock import reference_name, stock_pkuseg
from sba_bench.texts import shuffled
from sba_bench.timing import Stage, Timing, take_turns
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH
from sba_infer.cli.output import print_figures, progress
from sba_infer.data import read_every_text
from sba_infer.errors import InputError
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.pkuseg.compiler import SYMBOL_GROUPS

_ODD = "".join(SYMBOL_GROUPS.values()) + "ｊ一百%abcXYZ \t\u3000\u200b\0犇猋𠀀🦜"
_ROUND = 2000


def generated_texts(real: Sequence[str], count: int) -> list[str]:
    """Scraps of real texts among characters that pkuseg treats specially. Repeats provoke ties."""
    rng = random.Random(0)

    def scrap() -> str:
        source = rng.choice((_ODD, rng.choice(real), rng.choice(real)))
        start = rng.randrange(len(source))
        return source[start : start + rng.randint(1, 5)] * rng.choice((1, 1, 1, 2, 7))

    return ["".join(scrap() for _ in range(rng.randint(1, 8))) for _ in range(count)]


@click.command(cls=Command)
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--segmenter", default="default", help="A pkuseg model's name or folder.")
def main(data: tuple[Path, ...], segmenter: str) -> None:
    """Cut each distinct Chinese text in DATA, and 10,000 generated ones, in both ways."""
    texts = shuffled(t for path in data for t in read_every_text(path) if has_chinese(t))
    if not texts:
        raise InputError("The data has no Chinese text.")
    real = len(texts)
    texts += generated_texts(texts, 10_000)
    random.Random(0).shuffle(texts)

    source = pkuseg.find(segmenter)
    tables = pkuseg.tables(pkuseg.compiled(source))
    ours = Tokenizer(Vocabulary(), normalization_tables(), tables).segmenter
    assert ours
    words: tuple[list[str], list[str]] = [], []

    def stage(cut: Callable[[str], list[str]], found: list[str]) -> Stage:
        return Stage(lambda text: found.append(" ".join(cut(text))))

    stages = map(stage, (ours.cut, stock_pkuseg(reference_name(source))), words)
    rounds = progress([texts[i : i + _ROUND] for i in range(0, len(texts), _ROUND)], "rounds")
    turns = take_turns({n: each.turn for n, each in enumerate(stages)}, rounds)
    native, stock = (Timing.of(found).per_call * 1e6 for found in turns.values())
    different = sum(a != b for a, b in zip(*words, strict=True))
    counts = {"real texts": real, "generated": len(texts) - real, "different": different}
    print_figures(counts | {"native µs": native, "stock µs": stock, "ratio": stock / native}, False)
    if different:
        raise click.ClickException("The words differ.")


if __name__ == "__main__":
    main()
