"""What a user might choose in our place: stock parts, onnxruntime in int8, and MiniLM."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from sba_bench.speed import graphs, stock, tuning
from sba_bench.speed.contenders import MINILM, ONNXRUNTIME, PAPER, STOCK, Contender, Tokens
from sba_bench.speed.tuning import Label
from sba_bench.texts import Batch
from sba_export.parity import Skipped
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, UnavailableError, one_line, require
from sba_train import pkuseg
from sba_train.normalization import has_chinese

log = logging.getLogger(__name__)

WIDE = "base-1"  # has the paper's width, 128
MINILM_REPOSITORY, MINILM_GRAPH = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
MINILM_TOKENS = 256  # where sentence-transformers cuts a text
MINILM_SIZES = (2, 4, 8, 16)


def start(
    bundle: Bundle, threads: int, warm_up: list[Batch], every: bool, stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """The stock stack, or every peer for the texts' language, and why any of them cannot run."""
    limits = {"RAYON_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": str(threads > 1).lower()}
    stack.enter_context(patch.dict(os.environ, limits))
    starters: dict[Label, Callable[..., Contender]] = {(STOCK, "fp32"): stock.stack}
    chinese = [has_chinese(text) for batch in warm_up for text in batch]
    if every:
        starters[ONNXRUNTIME, "int8"] = onnxruntime_int8
        starters |= {(PAPER, "fp32"): paper} if np.mean(chinese) > 0.1 else {}
        starters |= {(MINILM, "int8"): minilm} if np.mean(chinese) < 0.9 else {}
    started, skipped = [], []
    for label, starter in starters.items():
        log.info(f"Preparing {' '.join(label)}.")
        try:
            started.append(starter(label, bundle, threads, warm_up))
        except Exception as error:  # another project's fault must not cost the run
            named = f"{type(error).__name__}: {one_line(error)}."
            skipped.append(Skipped(*label, str(error) if isinstance(error, SbaError) else named))
    return started, skipped


def paper(label: Label, _: Bundle, threads: int, warm_up: list[Batch]) -> Contender:
    """The stack that the paper implies: stock pkuseg, and its network in onnxruntime."""
    return stock.stack(label, Bundle(WIDE), threads, warm_up, pkuseg.find("default"))


def onnxruntime_int8(label: Label, bundle: Bundle, threads: int, warm_up: list[Batch]) -> Contender:
    """Our network on our tokens, so that only the encoder differs."""

    def tokenize(texts: Batch) -> Tokens:
        return tokenizer.ids(tuple(texts), threads)[:2]

    tokenizer, found = bundle.tokenizer(), graphs.forms(bundle)
    del found[tuning.CHANNEL]  # the padding channel's huge weight would take int8's whole range
    forms = {form: graphs.session(graphs.quantized(each), threads) for form, each in found.items()}
    detail = f"onnxruntime {import_onnxruntime().__version__}, dynamically quantized,"
    best = tuning.tuned(forms, stock.SIZES, tokenize, warm_up)
    return best.contender(label, detail, threads, tokenize)


def download(name: str) -> Path:
    hub = require("huggingface_hub", "peers")
    try:
        return Path(hub.hf_hub_download(MINILM_REPOSITORY, name))
    except Exception as error:  # its errors, and its HTTP client's, have no common base
        raise UnavailableError(f"Its {name} cannot be downloaded: {one_line(error)}.") from error


def minilm(label: Label, _: Bundle, threads: int, warm_up: list[Batch]) -> Contender:
    """An English transformer, in the int8 graph that its users get by default."""

    def tokenize(texts: Batch) -> Tokens:
        return tuning.flattened([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])

    tokenizer = require("tokenizers", "peers").Tokenizer.from_file(str(download("tokenizer.json")))
    tokenizer.no_padding()  # the file pads every text to 128 tokens
    tokenizer.enable_truncation(MINILM_TOKENS)
    network = _mean_pooled(cpu_session(download(MINILM_GRAPH).read_bytes(), threads))
    best = tuning.tuned({MINILM_GRAPH: network}, MINILM_SIZES, tokenize, warm_up)
    return best.contender(label, f"{MINILM_REPOSITORY} in onnxruntime", threads, tokenize)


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
