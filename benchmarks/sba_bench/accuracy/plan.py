"""The list of runs: each is one model on one data set."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from sba_bench.accuracy.baselines import NETWORKS
from sba_bench.accuracy.datasets import FAQS
from sba_train.settings import NO_INIT, Settings

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TF_IDF, SVM, TRANSFORMER = "TF-IDF", "TF-IDF and SVM", "MiniLM"
READY_MADE = ("base-1", "base-2")

# Every network of a comparison gets these few epochs, so that all of it runs in an hour.
COMPARISON_EPOCHS = {"atec": 3, "quora-7:3": 2}
SEEDS = {"atec": 3, "quora-7:3": 1}


@dataclass(frozen=True)
class Run:
    table: str  # untrained, faq, defaults or comparison
    data: str
    model: str
    settings: Settings = field(default_factory=Settings)
    variant: str = ""

    @property
    def label(self) -> str:
        return f"{self.model}, {self.variant}" if self.variant else self.model

    @property
    def name(self) -> str:
        words = f"{self.table} {self.data} {self.label} {self.settings.seed}"
        return re.sub(r"\W+", "-", words.lower())


def every_run(english_vectors: Path | None) -> list[Run]:
    classify, scratch = Settings(task="classify"), Settings(init=Path(NO_INIT))
    pair_sets = ("atec", "quora", "lcqmc", "bq", "stsb-en", "stsb-zh", "lcqmc-500", "quora-500")
    semeval = replace(classify, vectors=english_vectors), "word vectors" if english_vectors else ""
    runs = [
        *(Run("untrained", "general", m) for m in (*READY_MADE, TRANSFORMER)),
        *(Run("faq", d, m) for d in FAQS for m in (TF_IDF, TRANSFORMER, *READY_MADE, "SBA")),
        *(Run("defaults", d, m) for d in pair_sets for m in ("SBA", TF_IDF)),
        Run("defaults", "atec", "SBA", scratch, "--init none"),
        Run("defaults", "quora", TRANSFORMER),
        Run("defaults", "waimai", "Att-BiLSTM", classify),
        Run("defaults", "waimai", SVM, classify),
        Run("defaults", "semeval", "Att-BiLSTM", *semeval),
    ]
    for data, epochs in COMPARISON_EPOCHS.items():
        runs += [Run("comparison", data, TF_IDF), Run("comparison", data, TRANSFORMER)]
        for seed in range(SEEDS[data]):
            settings = replace(scratch, seed=seed, epochs=epochs)
            runs += [Run("comparison", data, model, settings) for model in NETWORKS]
            paper = Settings(seed=seed, recipe="paper", epochs=epochs)
            runs.append(Run("comparison", data, "SBA", paper, "paper's recipe"))
    return runs
