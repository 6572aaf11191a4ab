"""Carries out one run: trains, and scores on test data."""

import random
import time
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sba_bench.accuracy import plan, scoring
from sba_bench.accuracy.baselines import NETWORKS
from sba_bench.accuracy.datasets import ENTITY_TAGS, SETS, Splits
from sba_bench.timing import Figures
from sba_infer import load
from sba_infer.data import Pair
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import loop, pkuseg
from sba_train.dataset import pairs
from sba_train.dataset.corpus import hold_out, prepare
from sba_train.dataset.inputs import texts_of
from sba_train.dataset.ragged import Ragged
from sba_train.network import Network
from sba_train.normalization import normalization_tables
from sba_train.recipe import fit
from sba_train.teacher import Teacher

MOST_FOR_TRANSFORMER = 4000  # pairs, of the validation and of the test data: it is slow on a CPU


def carry_out(run: plan.Run, data: Path, out: Path) -> Figures:
    if run.table == "untrained":
        return _general(run, data)
    splits = SETS[run.data](data)
    if run.model == plan.SVM:
        return _svm(splits)
    if run.model in (plan.TF_IDF, plan.TRANSFORMER, *plan.READY_MADE):
        return _figures(run, splits, _untrained(run.model, splits))
    return _trained(run, splits, data, out)


def _encoder(network: Network, tokenizer: Tokenizer) -> scoring.Encoder:
    return lambda texts: loop.encode(network, Ragged.tokenized(texts, tokenizer))


def _untrained(model: str, splits: Splits) -> scoring.Encoder:
    """TF-IDF counts the words that SBA's tokenizer gives."""
    chinese = splits.language == "zh"
    if model in plan.READY_MADE:
        return load(model).encode
    if model == plan.TRANSFORMER:
        return Teacher(plan.MULTILINGUAL_MINILM if chinese else plan.MINILM).encode
    tables = pkuseg.tables(pkuseg.compiled(pkuseg.find("default"))) if chinese else None
    words = Tokenizer(Vocabulary(), normalization_tables(), tables).words
    kind, rows = splits.training
    texts = {row.a for row in rows} if kind == "groups" else set(texts_of(rows))
    encode: scoring.Encoder = TfidfVectorizer(analyzer=words).fit(texts).transform
    return encode


def _trained(run: plan.Run, splits: Splits, data: Path, out: Path) -> Figures:
    began = time.process_time()
    tags = ENTITY_TAGS if run.data == "semeval" else None
    corpus = prepare(splits.training, splits.validation, run.settings, user_dict=tags)
    folder = out / f"{run.name}.run"
    resume = (folder / "state.pt").exists()
    fitted = fit(corpus, run.settings, folder, resume, NETWORKS.get(run.model))
    result: Figures = {"cpu_minutes": (time.process_time() - began) / 60}

    encode = _encoder(fitted.network, corpus.tokenizer)
    if run.table == "faq":
        result["spearman"] = scoring.spearman(encode, SETS[f"stsb-{splits.language}"](data).test)
    if not corpus.classes:
        return result | _figures(run, splits, encode)
    predicted = [corpus.classes[i] for i in encode([row.a for row in splits.test]).argmax(axis=1)]
    return result | scoring.class_figures(predicted, splits.test, run.data == "semeval")


def _figures(run: plan.Run, splits: Splits, encode: scoring.Encoder) -> Figures:
    """Scores the pairs as training sees them, with grades scaled from 0 to 1."""
    seed, data = run.settings.seed, splits.training
    if run.table == "faq":
        return {"top_1": scoring.top_1(encode, data.rows, splits.test)}
    kept, held = hold_out(data, splits.validation, seed)
    training = pairs.as_pairs(kept, seed, None) if run.model in NETWORKS else []
    sample = random.Random(0).sample(training, min(len(training), 10_000))
    validation = pairs.as_pairs(held, seed, None, kept)
    test = pairs.scaled(data._replace(rows=splits.test), like=data).rows
    if (run.model, run.table) == (plan.TRANSFORMER, "comparison"):
        validation, test = validation[:MOST_FOR_TRANSFORMER], test[:MOST_FOR_TRANSFORMER]
    checked = (run.model, run.table) == ("SBA", "defaults")
    return scoring.pair_figures(encode, sample, validation, test, checked)


def _general(run: plan.Run, data: Path) -> Figures:
    """What a model does with no training: graded pairs and translations."""
    sets = {name: SETS[name](data) for name in ("stsb-en", "stsb-zh", "lcqmc")}
    encoders = {each: _untrained(run.model, sets[f"stsb-{each}"]) for each in ("en", "zh")}
    result: Figures = {n: scoring.spearman(encoders[s.language], s.test) for n, s in sets.items()}
    # The Chinese STS-B is the English one, translated row by row.
    translated = {a.a: b.a for a, b in zip(sets["stsb-en"].test, sets["stsb-zh"].test, strict=True)}
    english = [Pair(en, zh, None) for en, zh in translated.items()]
    chinese = [Pair(zh, zh, None) for zh in translated.values()]
    return result | {"translation": scoring.top_1(encoders["zh"], chinese, english)}


def _svm(splits: Splits) -> Figures:
    """Trains a linear SVM on single characters and pairs of them."""
    model = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), LinearSVC())
    model.fit([row.a for row in splits.training.rows], [row.b for row in splits.training.rows])
    return scoring.class_figures(
        model.predict([row.a for row in splits.test]).tolist(), splits.test
    )
