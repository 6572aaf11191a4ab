"""What a user might choose in our place: stock parts, onnxruntime in int8, and MiniLM."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

from sba_bench.speed import graphs
from sba_bench.speed.contenders import Contender, Tokens
from sba_bench.speed.stock import StockTokenizer
from sba_bench.speed.tuning import CHANNEL, LENGTHS, Baseline, flattened
from sba_bench.texts import Batch
from sba_export.parity import Skipped
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, one_line, require
from sba_train import pkuseg
from sba_train.normalization import has_chinese

log = logging.getLogger(__name__)

WIDE = "base-1"  # has the paper's width, 128
MINILM_REPOSITORY, MINILM_GRAPH = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
MINILM_TOKENS = 256  # where sentence-transformers cuts a text


def start(
    bundle: Bundle, threads: int, warm_up: list[Batch], every: bool, stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """The stock stack, or every peer for the texts' language, and why any of them cannot run."""
    limits = {"RAYON_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": str(threads > 1).lower()}
    stack.enter_context(patch.dict(os.environ, limits))
    chinese = np.mean([has_chinese(text) for batch in warm_up for text in batch])
    started, skipped = [], []
    for name, precision, baseline, wanted in (
        ("stock", "fp32", stock, True),
        ("onnxruntime", "int8", onnxruntime_int8, every),
        ("paper", "fp32", paper, every and chinese > 0.1),
        ("minilm", "int8", minilm, every and chinese < 0.9),
    ):
        if not wanted:
            continue
        log.info(f"Preparing {name} {precision}.")
        try:
            started.append(baseline(bundle, threads).contender(name, precision, threads, warm_up))
        except Exception as error:  # another project's fault must not cost the run
            named = f"{type(error).__name__}: {one_line(error)}."
            reason = str(error) if isinstance(error, SbaError) else named
            skipped.append(Skipped(name, precision, reason))
    return started, skipped


def stock(bundle: Bundle, threads: int, segmenter: pkuseg.Source | None = None) -> Baseline:
    """What a careful engineer would assemble. By default it cuts Chinese as the model does."""
    found = graphs.forms(bundle)
    source = segmenter or (pkuseg.find_again(bundle.segmenter) if bundle.segmenter else None)
    width = bundle.config["network"]["hidden"]
    detail = f"{'spacy-pkuseg and ' if source else ''}onnxruntime at width {width},"
    forms = {form: graphs.session(found[form], threads) for form in (CHANNEL, LENGTHS)}
    return Baseline(detail, StockTokenizer(bundle, source), forms)


def paper(_: Bundle, threads: int) -> Baseline:
    """The stack that the paper implies: stock pkuseg, and its network in onnxruntime."""
    return stock(Bundle(WIDE), threads, pkuseg.find("default"))


def onnxruntime_int8(bundle: Bundle, threads: int) -> Baseline:
    """Our network on our tokens, so that only the encoder differs."""
    tokenizer, found = bundle.tokenizer(), graphs.forms(bundle)
    del found[CHANNEL]  # the padding channel's huge weight would take int8's whole range
    forms = {form: graphs.session(graphs.quantized(each), threads) for form, each in found.items()}
    detail = f"onnxruntime {import_onnxruntime().__version__}, dynamically quantized,"
    return Baseline(detail, lambda texts: tokenizer.ids(tuple(texts), threads)[:2], forms)


def minilm(_: Bundle, threads: int) -> Baseline:
    """An English transformer, in the int8 graph that its users get by default."""
    download = require("huggingface_hub", "peers").hf_hub_download
    tokenizers = require("tokenizers", "peers")
    tokenizer = tokenizers.Tokenizer.from_file(download(MINILM_REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()  # the file pads every text to 128 tokens
    tokenizer.enable_truncation(MINILM_TOKENS)
    session = cpu_session(Path(download(MINILM_REPOSITORY, MINILM_GRAPH)).read_bytes(), threads)

    def tokenize(texts: Batch) -> Tokens:
        return flattened([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])

    def mean_pooled(ids: Ints, lengths: Ints) -> Floats:
        real = np.arange(ids.shape[1]) < lengths[:, None]
        feed = {"input_ids": ids.astype(np.int64), "attention_mask": real.astype(np.int64)}
        feed["token_type_ids"] = np.zeros(ids.shape, np.int64)
        states = session.run(["last_hidden_state"], feed)[0]
        sums: Floats = np.einsum("btd,bt->bd", states, real.astype(np.float32))
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums

    detail = f"{MINILM_REPOSITORY} in onnxruntime"
    return Baseline(detail, tokenize, {MINILM_GRAPH: mean_pooled}, sizes=(2, 4, 8, 16))
