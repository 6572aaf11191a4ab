"""What a user might choose in our place: the paper's stack, onnxruntime in int8, and MiniLM."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from sba_bench.speed import graphs, stock, tuning
from sba_bench.speed.contenders import MINILM, ONNXRUNTIME, PAPER, Contender, Starters, Tokens
from sba_bench.texts import Batch
from sba_export.api import with_graphs
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, one_line, require
from sba_train import pkuseg

WIDE = "base-1"  # has the paper's width, 128
MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MINILM_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model_int8.onnx", "onnx/model_uint8.onnx")
MINILM_TOKENS = 256  # where sentence-transformers cuts a text
MINILM_SIZES = (2, 4, 8, 16)


def starters(bundle: Bundle, threads: int, warm_up: list[Batch], stack: ExitStack) -> Starters:
    """The peers keep to `threads` until `stack` closes."""
    limits = {"RAYON_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": str(threads > 1).lower()}
    stack.enter_context(patch.dict(os.environ, limits))
    return {
        (PAPER, "fp32"): partial(paper, threads, warm_up),
        (ONNXRUNTIME, "int8"): partial(onnxruntime_int8, bundle, threads, warm_up),
        (MINILM, "int8"): partial(minilm, threads, warm_up),
    }


def paper(threads: int, warm_up: list[Batch]) -> Contender:
    """The stack that the paper implies: stock pkuseg, and its network in onnxruntime."""
    with with_graphs(Bundle(WIDE)) as wide:
        return stock.stack(PAPER, wide, threads, warm_up, pkuseg.find("default"))


def onnxruntime_int8(bundle: Bundle, threads: int, warm_up: list[Batch]) -> Contender:
    """Our network on our tokens, so that only the encoder differs."""

    def tokenize(texts: Batch) -> Tokens:
        return tokenizer.ids(tuple(texts), threads)[:2]

    tokenizer, found = bundle.tokenizer(), graphs.forms(bundle)
    del found[tuning.CHANNEL]  # the padding channel's huge weight would take int8's whole range
    forms = {form: graphs.session(graphs.quantized(each), threads) for form, each in found.items()}
    detail = f"onnxruntime {import_onnxruntime().__version__}, dynamically quantized,"
    best = tuning.tuned(forms, stock.SIZES, tokenize, warm_up)
    return best.contender(ONNXRUNTIME, "int8", detail, tokenize)


def download(name: str) -> Path:
    hub = require("huggingface_hub", "peers")
    try:
        return Path(hub.hf_hub_download(MINILM_REPOSITORY, name))
    except Exception as error:  # its errors, and its HTTP client's, have no common base
        raise UnavailableError(f"Its {name} cannot be downloaded: {one_line(error)}.") from error


def minilm(threads: int, warm_up: list[Batch]) -> Contender:
    """Its users get the first graph by default. The others are tried if they can be had."""
    runtime, tokenizers = import_onnxruntime().__version__, require("tokenizers", "peers")
    tokenizer = tokenizers.Tokenizer.from_file(str(download("tokenizer.json")))
    tokenizer.no_padding()  # the file pads every text to 128 tokens
    tokenizer.enable_truncation(MINILM_TOKENS)
    paths = [download(MINILM_GRAPHS[0])]
    for name in MINILM_GRAPHS[1:]:
        with suppress(UnavailableError):
            paths.append(download(name))

    def tokenize(texts: Batch) -> Tokens:
        return tuning.flattened([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])

    forms = {path.name: _mean_pooled(cpu_session(path.read_bytes(), threads)) for path in paths}
    best = tuning.tuned(forms, MINILM_SIZES, tokenize, warm_up)
    detail = f"{MINILM_REPOSITORY}, an English model, in onnxruntime {runtime}"
    # It is too slow to time twice.
    return replace(best.contender(MINILM, "int8", detail, tokenize), encoder=None)


def _mean_pooled(session: Any) -> tuning.Network:
    def network(ids: Ints, lengths: Ints) -> Floats:
        real = np.arange(ids.shape[1]) < lengths[:, None]
        feed = {
            "input_ids": ids.astype(np.int64),
            "attention_mask": real.astype(np.int64),
            "token_type_ids": np.zeros(ids.shape, np.int64),
        }
        states = session.run(["last_hidden_state"], feed)[0]
        sums: Floats = np.einsum("btd,bt->bd", states, real.astype(np.float32))
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums

    return network
