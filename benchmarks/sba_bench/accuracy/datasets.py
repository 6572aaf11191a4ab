"""The public data sets, each as training, validation and test rows."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sba_infer.data import Pair, ReadOptions, read_classes
from sba_infer.data.supervision import Supervision, read_supervision
from sba_infer.errors import InputError
from sba_train.normalization import has_chinese

ENTITY_TAGS = ("<e1>", "</e1>", "<e2>", "</e2>")
FAQS = [f"{name}-{n}" for name in ("banking77", "clinc150", "smp2017") for n in (10, 1)]


class Splits(NamedTuple):
    training: Supervision
    validation: Supervision | None  # None lets training set a part aside
    test: list[Pair]

    @property
    def language(self) -> str:
        return "zh" if sum(has_chinese(pair.a) for pair in self.test[:100]) > 50 else "en"


def read_semeval(path: Path) -> list[Pair]:
    """Each sentence, with its entity tags, and its relation."""
    records = re.findall(r'^\d+\t"(.*)"\s*\n(\S+)', path.read_text(encoding="utf-8"), re.MULTILINE)
    if not records:
        raise InputError(f"{path} has no records of SemEval-2010 Task 8.")
    return [Pair(sentence, relation, None) for sentence, relation in records]


def _pairs(path: Path) -> Supervision:
    return read_supervision(path, ReadOptions(), may_be_texts=False)


def _at_random(data: Supervision, share: float) -> Splits:
    rows = [data.rows[i] for i in np.random.default_rng(0).permutation(len(data.rows))]
    cut = round(share * len(rows))
    return Splits(Supervision(data.kind, rows[:cut]), None, rows[cut:])


def _given(folder: str, files: str, data: Path) -> Splits:
    """`files` names the training, validation and test files."""
    training, validation, test = (_pairs(data / folder / file) for file in files.split())
    return Splits(training, validation, test.rows)


def _few(splits: Splits) -> Splits:
    """500 of the training pairs, which have to serve for validation too."""
    few = _at_random(splits.training, 500 / len(splits.training.rows)).training
    return Splits(few, None, splits.test)


def _groups(path: Path) -> Supervision:
    return Supervision("groups", [Pair(*row, None) for row in read_classes(path)])


def _semeval(data: Path) -> Splits:
    training, test = (data / "semeval2010" / n for n in ("TRAIN_FILE.TXT", "TEST_FILE_FULL.TXT"))
    return Splits(Supervision("groups", read_semeval(training)), None, read_semeval(test))


def _faq(name: str, data: Path) -> Splits:
    """An intent set, with each intent's first ten phrasings or its first one."""
    folder, phrasings = name.split("-")
    rows, test = (_groups(data / folder / file).rows for file in ("train_10.tsv", "test.tsv"))
    if phrasings == "1":
        rows = list({row.b: row for row in reversed(rows)}.values())
    return Splits(Supervision("groups", rows), None, test)


SETS: dict[str, Callable[[Path], Splits]] = {
    "atec": lambda data: _at_random(_pairs(data / "atec/atec_nlp_sim_train.csv"), 0.7),
    "quora-7:3": lambda data: _at_random(_pairs(data / "quora/train.tsv"), 0.7),
    "quora": partial(_given, "quora", "train.tsv dev.tsv test.tsv"),
    "lcqmc": partial(_given, "lcqmc", "train.tsv dev.tsv test.tsv"),
    "quora-500": lambda data: _few(SETS["quora"](data)),
    "lcqmc-500": lambda data: _few(SETS["lcqmc"](data)),
    "bq": partial(_given, "bq", "train_part.csv dev.csv test.csv"),
    "stsb-en": partial(_given, "stsb", "stsb-en-train.csv stsb-en-dev.csv stsb-en-test.csv"),
    "stsb-zh": partial(_given, "stsb", "stsb-zh-train.csv stsb-zh-dev.csv stsb-zh-test.csv"),
    "waimai": lambda data: _at_random(_groups(data / "waimai/waimai_10k.csv"), 0.8),
    "semeval": _semeval,
    **{name: partial(_faq, name) for name in FAQS},
}
