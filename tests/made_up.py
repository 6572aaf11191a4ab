"""Made-up pkuseg models and untrained networks, which the tests need no download for.

Only `untrained` and `unchecked_bundle` need PyTorch.
"""

import hashlib
import json
import pickle
import random
from itertools import product
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from sba_infer.tokenizer import Vocabulary

MODELS = Path(__file__).parent / "models"
ALPHABET = "电动车在线上海退款订单取消我的一二三１2Ａａｊ-.&，a"
SYMBOLS = [*"电动车在线上海退款订单取消我的一ｊ，a&", "**Num", "**Letter"]
LETTERS = Vocabulary(tuple("abcdefghijklmnopqrstuvwxyz"), buckets=7)
TAGS = ["B", "B_single", "I", "I_end", "I_first"]


def pkuseg_model(folder, seed=0, tags=TAGS, decimals=1, extra_features=(), words=150):
    """Random weights for every kind of feature. One decimal makes ties common."""
    rng = random.Random(seed)
    words = sorted(
        {"".join(rng.choices(SYMBOLS[:6], k=rng.randint(2, 7))) for _ in range(words)}
        | {"".join(rng.choices(SYMBOLS, k=2)) for _ in range(words)}
    )
    pairs = [f"{a}.{b}" for a, b in product(SYMBOLS, repeat=2)]
    joins = [f"{a}*{b}" for a, b in product(words, repeat=2) if rng.random() < 0.3]
    names = [
        *(f"{t}.{s}" for t in ("c", "c-1", "c1", "c-2", "c2") for s in [*SYMBOLS, "2", "."]),
        *(f"{t}.{pair}" for t in ("c-1c", "cc1", "c-2c-1") for pair in pairs),
        *(f"{t}.{word}" for t in ("w-1", "w1") for word in words),
        *(f"{t}.{join}" for t in ("ww.l", "ww.r") for join in joins),
    ]
    names = ["$$", *(name for name in names if rng.random() < 0.9), *extra_features]
    features = {
        "unigram": words,
        "bigram": [],
        "feature_to_idx": {name: row for row, name in enumerate(names)},
        "tag_to_idx": {tag: column for column, tag in enumerate(tags)},
    }
    weights = np.random.default_rng(seed).normal(0, 1.2, (len(names) + len(tags)) * len(tags))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "features.pkl").write_bytes(pickle.dumps(features))
    np.savez(folder / "weights.npz", sizes=[len(tags), len(names)], w=weights.round(decimals))
    return folder


def untrained(seed=0, scale=1.0, classes=(), vocabulary=LETTERS, **sizes):
    """A checkpoint with random weights."""
    import torch

    from sba_train.checkpoint import Checkpoint
    from sba_train.network import SBA, AttBiLSTM, Sizes
    from sba_train.normalization import normalization_tables

    sizes = Sizes(vocabulary.size, **sizes)
    torch.manual_seed(seed)
    network = (AttBiLSTM if classes else SBA)(sizes)
    return Checkpoint(
        sizes=sizes,
        weights={name: scale * value for name, value in network.state_dict().items()},
        vocabulary=vocabulary,
        normalization=normalization_tables(),
        segmenter=None,
        threshold=0.5,
        calibration={"slope": 4.0, "intercept": -2.0},
        validation={},
        settings={},
        classes=list(classes),
    )


def unchecked_bundle(folder, checkpoint):
    """A bundle that has not been through export's own check."""
    from sba_export.writing import write_config, write_files

    folder.mkdir(exist_ok=True)
    write_config(folder, write_files(folder, checkpoint, None))
    return folder


def random_bundle(folder, seed=0, scale=1.0, classes=(), vocabulary=LETTERS, **sizes):
    """A bundle with random weights and no ONNX graphs, written as docs/formats.md describes."""
    sizes = {"embedding": 16, "hidden": 16, "attention": 16, "dimension": 128} | sizes
    sizes["dimension"] = len(classes) or sizes["dimension"]
    arrays = weights(**sizes, classifier=bool(classes), tokens=vocabulary.size, seed=seed)
    files = {
        "normalization.safetensors": (MODELS / "faq.sba/normalization.safetensors").read_bytes(),
        "vocabulary.json": json.dumps(vocabulary.record()).encode(),
        "weights.safetensors": save({name: scale * array for name, array in arrays.items()}),
    }
    config = {
        "format": "sba-bundle",
        "format_version": 2,
        "network": {"vocabulary": vocabulary.size, **sizes},
        "segmenter": None,
        "threshold": 0.5,
        "calibration": {"slope": 4.0, "intercept": -2.0},
        "labels": list(classes),
        "checked": {},
        "files": {
            name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for name, data in files.items()
        },
    }
    canonical = json.dumps(config, sort_keys=True, separators=(",", ":"))
    config["checksum"] = hashlib.sha256(canonical.encode()).hexdigest()
    folder.mkdir(exist_ok=True)
    for name, data in (files | {"config.json": json.dumps(config).encode()}).items():
        (folder / name).write_bytes(data)
    return folder


def weights(embedding, hidden, attention, dimension, classifier=False, tokens=30, seed=0):
    """Random arrays, named as in a bundle's weights file."""
    state = hidden if classifier else 2 * hidden
    shapes = {
        "embedding": (tokens, embedding),
        "lstm.input": (2, 4 * hidden, embedding),
        "lstm.recurrent": (2, 4 * hidden, hidden),
        "lstm.bias": (2, 4 * hidden),
        "attention.context": (state if classifier else attention,),
        "dense.weight": (dimension, state),
        "dense.bias": (dimension,),
    }
    if not classifier:
        shapes |= {"attention.weight": (attention, state), "attention.bias": (attention,)}
    rng = np.random.default_rng(seed)
    return {
        name: rng.normal(0, 1.5 * shape[-1] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
