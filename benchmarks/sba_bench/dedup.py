"""Times and grades de-duplication: python -m sba_bench.dedup"""

import time
from pathlib import Path

import click

from sba_bench.texts import shuffled
from sba_infer import Model, deduplicate
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_rows
from sba_infer.data import read_pairs

Drops = list[tuple[str, str]]  # each dropped text, and the kept one that it repeats


def labelled_groups(data: tuple[Path, ...]) -> dict[str, str]:
    """Each distinct text's group: the texts that matching pairs link it with."""
    parents: dict[str, str] = {}

    def root(text: str) -> str:
        while (parent := parents.setdefault(text, text)) != text:
            parents[text] = parents[parent]
            text = parents[text]
        return text

    for path in data:
        for a, b, label in read_pairs(path, labels="binary"):
            first, second = root(a), root(b)
            if label:
                parents[second] = first
    return {text: root(text) for text in parents if text}


def grade(drops: Drops, groups: dict[str, str]) -> dict[str, object]:
    """A drop is right if its two texts share a group. Unlabelled duplicates count as wrong."""
    right = sum(groups[dropped] == groups[kept] for dropped, kept in drops)
    repeats = len(groups) - len(set(groups.values()))
    return {
        "dropped": len(drops),
        "precision": right / len(drops) if drops else None,
        "recall": right / repeats if repeats else None,
        "f1": 2 * right / max(len(drops) + repeats, 1),
    }


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--texts", "count", type=click.IntRange(1), default=200_000, help="At most.")
@click.option("--exact", is_flag=True, help="Compare every pair, however many texts there are.")
@click.option("--threshold", type=click.FloatRange(-1, 1), multiple=True, help="A run for each.")
def main(
    model: Model, data: tuple[Path, ...], count: int, exact: bool, threshold: tuple[float, ...]
) -> None:
    """De-duplicate the distinct texts of DATA's labelled pairs, shuffled."""
    groups = labelled_groups(data)
    texts = shuffled(groups)[:count]

    def measure(threshold: float | None) -> dict[str, object]:
        start = time.perf_counter()
        found = deduplicate(model, texts, threshold, exact=exact or None)
        cost = {"texts": len(texts), "threshold": threshold, "seconds": time.perf_counter() - start}
        drops = [(texts[row], texts[kept]) for row, kept, *_ in found.dropped]
        return cost | grade(drops, {text: groups[text] for text in texts})

    print_rows(map(measure, threshold or [None]), False)


if __name__ == "__main__":
    main()
