"""How fast the compared models are: text in to vector out, on one thread, in batches of 256."""

import tempfile
from pathlib import Path

import torch

import sba_infer
from sba_bench import speed, timing
from sba_bench.experiments import plan, runs
from sba_bench.experiments.baselines import NETWORKS
from sba_bench.experiments.datasets import SETS
from sba_export import export
from sba_infer.model import pipeline_of
from sba_train.dataset.given import texts_of
from sba_train.network import Sizes

NATIVE = "SBA, native"
BATCH, TEXTS = 256, 1536  # few, since the transformer takes milliseconds for each


def measure_speeds(name: str, data: Path, checkpoint: Path) -> dict[str, float]:
    """Texts a second. The networks run in PyTorch, untrained: weights do not change speed."""
    splits = SETS[name](data)
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        model = sba_infer.load(export(checkpoint, Path(folder) / "model.sba"), threads=1)
    tokenizer = pipeline_of(model).tokenizer
    encoders = {
        plan.TF_IDF: runs.tf_idf_encoder(splits),
        plan.TRANSFORMER: runs.transformer(splits).run,
        NATIVE: model.encode,
    }
    for label, network in NETWORKS.items():
        untrained = network(Sizes(tokenizer.size), 0.0)
        encoders[label] = runs.network_encoder(untrained, tokenizer)
    texts = speed.sample_texts(texts_of(splits.test), BATCH)[:TEXTS]
    torch.set_num_threads(1)
    try:
        stages = {label: timing.Stage(encode) for label, encode in encoders.items()}
        timings = timing.take_turns(stages, timing.plan(texts, BATCH))
    finally:
        torch.set_num_threads(threads)
    return {label: 1 / found.per_text for label, found in timings.items()}
