"""Times and grades de-duplication, beside semhash: python -m sba_bench.dedup"""

import random
import time
from pathlib import Path
from types import SimpleNamespace

import click

from sba_bench import memory
from sba_bench.texts import shuffled
from sba_infer import Model, deduplicate
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_rows
from sba_infer.data import read_pairs
from sba_infer.errors import require
from sba_infer.grouping.duplicates import default_threshold

Drops = list[tuple[str, str]]  # each dropped text, and the kept one that it repeats

_CONTENDERS = ("sba-exact", "sba", "semhash+sba", "semhash")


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


def run(
    contender: str, model: Model, static: str, texts: list[str], threshold: float
) -> tuple[Drops, float, float]:
    """The drops, the seconds from texts to drops, and this process's peak in megabytes."""
    if contender.startswith("sba"):
        start = time.perf_counter()
        found = deduplicate(model, texts, threshold, exact=contender == "sba-exact" or None)
        drops = [(texts[a], texts[b]) for a, b, _ in found.dropped]
    else:
        semhash = require("semhash", "peers")
        encoder = SimpleNamespace(encode=lambda texts, **_: model.encode(texts))
        if contender == "semhash":
            encoder = require("model2vec", "peers").StaticModel.from_pretrained(static)
        start = time.perf_counter()
        result = semhash.SemHash.from_records(texts, model=encoder).self_deduplicate(threshold)
        drops = [(record.record, record.duplicate_of) for record in result.filtered]
    return drops, time.perf_counter() - start, memory.peak_mb()


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--texts", "count", type=click.IntRange(1), default=200_000, help="At most.")
@click.option("--splice", is_flag=True, help="Reach --texts with halves of texts, joined anew.")
@click.option("--only", type=click.Choice(_CONTENDERS), multiple=True, default=_CONTENDERS)
@click.option("--static", default="minishlab/potion-base-8M", help="semhash's model2vec model.")
@click.option("--threshold", type=click.FloatRange(-1, 1), multiple=True)
def main(
    model: Model,
    data: tuple[Path, ...],
    count: int,
    splice: bool,
    only: tuple[str, ...],
    static: str,
    threshold: tuple[float, ...],
) -> None:
    """De-duplicate the distinct texts of DATA's labelled pairs, shuffled.

    Each run has a process of its own. semhash+sba is semhash with MODEL as its encoder.
    Without --threshold, each encoder has its own library's default.
    """
    groups = labelled_groups(data)
    texts = shuffled(groups)[:count]
    if splice:
        pairs = (random.Random(n).sample(texts, 2) for n in range(count - len(texts)))
        texts = shuffled([*texts, *[a[: len(a) // 2] + b[len(b) // 2 :] for a, b in pairs]])
    groups = {text: groups.get(text, text) for text in texts}
    exact: dict[float, set[str]] = {}

    def measure(contender: str, threshold: float) -> dict[str, object]:
        job = contender, model, static, texts, threshold
        drops, seconds, megabytes = memory.in_child("sba_bench.system.dedup:run", *job)
        setting = {"contender": contender, "texts": len(texts), "threshold": threshold}
        dropped = {text for text, _ in drops}
        every = (
            exact.setdefault(threshold, dropped)
            if contender == "sba-exact"
            else exact.get(threshold)
        )
        share = {"of exact's drops": len(dropped & every) / len(every) if every else None}
        cost = {"seconds": seconds, "peak MB": round(megabytes)}
        return setting | cost | grade(drops, groups) | share

    own = {name: [0.9 if name == "semhash" else default_threshold(model)] for name in only}
    print_rows((measure(name, r) for name in only for r in threshold or own[name]), False)


if __name__ == "__main__":
    main()
