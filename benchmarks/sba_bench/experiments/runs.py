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
from sba_infer import load
from sba_infer.arrays import Floats
from sba_infer.bundle import BASE
from sba_infer.data import Pair
from sba_infer.storage import new_file
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import loop, pkuseg
from sba_train.api import blank_vocabulary
from sba_train.dataset import pairs
from sba_train.dataset.corpus import hold_out, prepare
from sba_train.dataset.given import texts_of
from sba_train.dataset.ragged import Ragged
from sba_train.network import Network
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.recipe import checkpoint_of, fit
from sba_train.starts.teacher import Teacher
from sba_train.starts.trained import choose_start

Result = dict[str, Any]

MOST_FOR_TRANSFORMER = 4000  # pairs, of the validation and of the test data: it is slow on a CPU


def kept_result(run: plan.Run, out: Path) -> Result | None:
    path = out / f"{run.name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def carry_out(run: plan.Run, data: Path, out: Path) -> None:
    if run.table == "untrained":
        result = _general(run, data)
    elif run.model == plan.SVM:
        result = _svm(SETS[run.data](data))
    elif run.model in (plan.TF_IDF, plan.TRANSFORMER, BASE):
        result = _untrained(run, SETS[run.data](data))
    else:
        result = _trained(run, data, out)
    with new_file(out / f"{run.name}.json") as file:
        file.write(json.dumps(result, indent=1).encode())


def language_of(splits: Splits) -> str:
    return "zh" if sum(has_chinese(pair.a) for pair in splits.test[:100]) > 50 else "en"


def network_encoder(network: Network, tokenizer: Tokenizer) -> scoring.Encoder:
    def encode(texts: Sequence[str]) -> Floats:
        return loop.encode(network, Ragged.tokenized(texts, tokenizer))

    return encode


def tf_idf_encoder(splits: Splits) -> scoring.Encoder:
    """The vector space model, on the words that SBA's tokenizer gives."""
    chinese = language_of(splits) == "zh"
    tables = pkuseg.tables(pkuseg.compiled(pkuseg.find("default"))) if chinese else None
    words = Tokenizer(Vocabulary(), normalization_tables(), tables).words
    kind, rows = splits.training
    texts = {row.a for row in rows} if kind == "groups" else set(texts_of(rows))
    fitted = TfidfVectorizer(analyzer=words).fit(texts)
    encode: scoring.Encoder = fitted.transform
    return encode


def transformer(splits: Splits) -> Teacher:
    return Teacher(plan.MULTILINGUAL_MINILM if language_of(splits) == "zh" else plan.MINILM)


def _trained(run: plan.Run, data: Path, out: Path) -> Result:
    splits = SETS[run.data](data)
    began, began_cpu = time.perf_counter(), time.process_time()
    start = choose_start(run.settings)
    tags = ENTITY_TAGS if run.data == "semeval" else None
    blank = blank_vocabulary(run.settings, None, tags, start and start.checkpoint.vocabulary)
    corpus = prepare(splits.training, splits.validation, blank, run.settings, start)
    folder = out / f"{run.name}.run"
    fitted = fit(
        corpus, run.settings, folder, (folder / "state.pt").exists(), NETWORKS.get(run.model)
    )
    result: Result = {
        "minutes": (time.perf_counter() - began) / 60,
        "cpu_minutes": (time.process_time() - began_cpu) / 60,
        "tokens": float(corpus.training.texts.lengths.mean()),
        "history": fitted.history,
    }
    if run.model in ("SBA", "Att-BiLSTM"):
        checkpoint_of(fitted, corpus, run.settings).save(out / f"{run.name}.pt")

    encode = network_encoder(fitted.network, corpus.tokenizer)
    if run.table == "faq":
        kept = scoring.spearman(encode, SETS[f"stsb-{language_of(splits)}"](data).test)
        return result | {
            "top_1": scoring.top_1(encode, splits.training.rows, splits.test),
            "spearman": kept,
        }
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
    encode: scoring.Encoder
    if run.model == plan.TF_IDF:
        encode = tf_idf_encoder(splits)
    else:
        encode = (load(BASE) if run.model == BASE else transformer(splits)).encode
    if run.table == "faq":
        return {"top_1": scoring.top_1(encode, splits.training.rows, splits.test)}
    _, validation, test = _pairs(run, splits)
    if run.model == plan.TRANSFORMER and run.table == "comparison":
        validation, test = validation[:MOST_FOR_TRANSFORMER], test[:MOST_FOR_TRANSFORMER]
    return scoring.pair_figures(encode, [], validation, test, language_of(splits))


def _general(run: plan.Run, data: Path) -> Result:
    """What a model does with no training: graded pairs, small words and translations."""
    sets = {name: SETS[name](data) for name in ("stsb-en", "stsb-zh", "lcqmc")}
    encoders: dict[str, scoring.Encoder] = {
        language: (
            load(BASE) if run.model == BASE else transformer(sets[f"stsb-{language}"])
        ).encode
        for language in ("en", "zh")
    }
    result: Result = {
        name: scoring.spearman(encoders[language_of(splits)], splits.test)
        for name, splits in sets.items()
    }
    for language, encode in encoders.items():
        for probes, figures in (
            ("contrasts", scoring.contrast_figures(encode, language)),
            ("probes", scoring.probe_figures(encode, language)),
        ):
            result |= {f"{probes} {language} {kind}": share for kind, share in figures.items()}
    # The Chinese STS-B is the English one, translated row by row.
    translated = {
        en.a: zh.a for en, zh in zip(*(sets[n].test for n in ("stsb-en", "stsb-zh")), strict=True)
    }
    english = [Pair(en, zh, None) for en, zh in translated.items()]
    chinese = [Pair(zh, zh, None) for zh in translated.values()]
    return result | {"translation": scoring.top_1(encoders["zh"], chinese, english)}


def _svm(splits: Splits) -> Result:
    """On single characters and pairs of them."""
    model = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), LinearSVC())
    model.fit([row.a for row in splits.training.rows], [row.b for row in splits.training.rows])
    predicted = model.predict([row.a for row in splits.test]).tolist()
    return scoring.class_figures(predicted, [row.b for row in splits.test])


def _pairs(run: plan.Run, splits: Splits) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """The pairs as training sees them, with grades scaled from 0 to 1."""
    seed, data = run.settings.seed, splits.training
    kept, held = hold_out(data, splits.validation, seed)
    test = pairs.scaled(data._replace(rows=splits.test), like=data)
    return (
        pairs.training_pairs(kept, seed, None),
        pairs.validation_pairs(held, kept, seed, None),
        test.rows,
    )
