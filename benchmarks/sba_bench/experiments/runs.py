"""Carrying out one run: train, score on test data, and keep the result."""

import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sba_bench.experiments import plan, scoring
from sba_bench.experiments.baselines import NETWORKS
from sba_bench.experiments.datasets import ENTITY_TAGS, SETS, Splits
from sba_infer.arrays import Floats
from sba_infer.publish import new_file
from sba_infer.tables import Pair
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import loop, pkuseg
from sba_train.api import blank_vocabulary
from sba_train.corpus import prepare
from sba_train.network import Network
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.pairing import labelled_pairs
from sba_train.pairs import texts_of
from sba_train.ragged import Ragged
from sba_train.recipe import checkpoint_of, fit
from sba_train.teacher import Teacher

Result = dict[str, Any]

MOST_FOR_TRANSFORMER = 4000  # pairs, of the validation and of the test data: it is slow on a CPU


def kept_result(run: plan.Run, out: Path) -> Result | None:
    path = out / f"{run.name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def carry_out(run: plan.Run, data: Path, out: Path) -> None:
    splits = SETS[run.data](data)
    if run.model == plan.SVM:
        result = _svm(splits)
    elif run.model in (plan.TF_IDF, plan.TRANSFORMER):
        result = _untrained(run, splits)
    else:
        result = _trained(run, splits, out)
    with new_file(out / f"{run.name}.json") as file:
        file.write(json.dumps(result, indent=1).encode())


def language_of(splits: Splits) -> str:
    return "zh" if sum(has_chinese(pair.a) for pair in splits.test[:100]) > 50 else "en"


def network_encoder(network: Network, tokenizer: Tokenizer) -> scoring.Encoder:
    def encode(texts: Sequence[str]) -> Floats:
        return loop.encode(network, Ragged(*tokenizer.ids(tuple(texts))[:2]))

    return encode


def tf_idf_encoder(splits: Splits) -> scoring.Encoder:
    """The vector space model, on the words that SBA's tokenizer gives."""
    chinese = language_of(splits) == "zh"
    tables = pkuseg.tables(pkuseg.compiled(pkuseg.find("default"))) if chinese else None
    words = Tokenizer(Vocabulary(), normalization_tables(), tables).words
    fitted = TfidfVectorizer(analyzer=words).fit(set(texts_of(splits.training.rows)))
    encode: scoring.Encoder = fitted.transform
    return encode


def transformer(splits: Splits) -> Teacher:
    return Teacher(plan.MULTILINGUAL_MINILM if language_of(splits) == "zh" else plan.MINILM)


def _trained(run: plan.Run, splits: Splits, out: Path) -> Result:
    start, start_cpu = time.perf_counter(), time.process_time()
    blank = blank_vocabulary(run.settings, user_dict=ENTITY_TAGS if run.data == "semeval" else None)
    corpus = prepare(splits.training, splits.validation, blank, run.settings)
    folder = out / f"{run.name}.run"
    fitted = fit(
        corpus, run.settings, folder, (folder / "state.pt").exists(), NETWORKS.get(run.model)
    )
    result: Result = {
        "minutes": (time.perf_counter() - start) / 60,
        "cpu_minutes": (time.process_time() - start_cpu) / 60,
        "tokens": float(corpus.validation.texts.lengths.mean()),
        "history": fitted.history,
    }
    if run.model in ("SBA", "Att-BiLSTM"):
        checkpoint_of(fitted, corpus, run.settings).save(out / f"{run.name}.pt")

    encode = network_encoder(fitted.network, corpus.tokenizer)
    if not corpus.classes:
        training, validation, test = _pairs(run, splits)
        sample = random.Random(0).sample(training, min(len(training), 10_000))
        return result | scoring.pair_figures(encode, sample, validation, test, language_of(splits))
    predicted = [corpus.classes[i] for i in encode([row.a for row in splits.test]).argmax(axis=1)]
    actual = [row.b for row in splits.test]
    result |= scoring.class_figures(predicted, actual)
    if run.data == "semeval":
        result["macro_f1"] = scoring.semeval_macro_f1(predicted, actual)
    return result


def _untrained(run: plan.Run, splits: Splits) -> Result:
    _, validation, test = _pairs(run, splits)
    if run.model == plan.TF_IDF:
        encode = tf_idf_encoder(splits)
    else:
        encode = transformer(splits).encode
        if run.table == "comparison":
            validation, test = validation[:MOST_FOR_TRANSFORMER], test[:MOST_FOR_TRANSFORMER]
    return scoring.pair_figures(encode, [], validation, test, language_of(splits))


def _svm(splits: Splits) -> Result:
    """On single characters and pairs of them."""
    model = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), LinearSVC())
    model.fit([row.a for row in splits.training.rows], [row.b for row in splits.training.rows])
    predicted = model.predict([row.a for row in splits.test]).tolist()
    return scoring.class_figures(predicted, [row.b for row in splits.test])


def _pairs(run: plan.Run, splits: Splits) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """The pairs as training sees them, with grades scaled from 0 to 1."""
    seed, data = run.settings.seed, splits.training
    training, validation = labelled_pairs(data, splits.validation, seed, None)
    return (
        training,
        validation,
        labelled_pairs(data, data._replace(rows=splits.test), seed, None)[1],
    )
