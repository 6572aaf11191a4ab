import json
import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sba_export
import sba_infer
from sba_infer import SbaError
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.evaluation.metrics import measure
from sba_train import train
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.corpus import prepare, split
from sba_train.dataset.inputs import is_match
from sba_train.settings import Settings

QUICK = {"segmenter": "chars", "hidden": 8, "epochs": 1}
FOUR = "text1,text2,label\nhello,hi,1\nrefund,invoice,0\ncancel it,stop it,1\nyes,no,0\n"


def same_weights(a, b):
    a, b = (Checkpoint.load(Path(path)).weights for path in (a, b))
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.fixture
def few(pairs):
    return pairs[::11]


def test_the_served_model_has_the_figures_and_the_checks_that_training_reported(
    trained, few, caplog
):
    tables = [(f"book a table for {n}", f"book a table for {n + 1}", 1) for n in range(2, 30)]
    valid = few[::3] + tables
    with caplog.at_level(logging.INFO, "sba_train"):
        checkpoint, model = trained(few[1::3] + tables, valid=valid)
    assert "switched off: number" in caplog.text
    assert "number" not in model.checks
    assert "code" in model.checks
    a, b, labels = zip(*valid, strict=True)
    served = measure(model.score(a, b), model.match(a, b), np.array(labels))
    assert {"pairs": len(labels), **served} == pytest.approx(checkpoint.validation, abs=1e-3)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no file modes")
def test_a_checkpoint_is_as_private_as_its_data(tmp_path):
    (data := tmp_path / "pairs.csv").write_text(FOUR, encoding="utf-8")
    data.chmod(0o600)
    assert train(data, tmp_path / "model.pt", **QUICK).path.stat().st_mode & 0o077 == 0


def test_curves_are_written_for_tensorboard(few, tmp_path):
    out = train(few, tmp_path / "model.pt", **QUICK | {"epochs": 2}).path
    (run,) = (path for path in Path(f"{out}.run").iterdir() if path.is_dir())
    events = EventAccumulator(str(run)).Reload()
    assert [event.step for event in events.Scalars("validation/auc")] == [1, 2]
    losses = [event.value for event in events.Scalars("training/loss")]
    assert np.mean(losses[-10:]) < np.mean(losses[:10])


@pytest.mark.slow
def test_the_command_ends_with_metrics_and_the_next_command(sba):
    Path("pairs.csv").write_text(FOUR)
    lines = sba("train", "pairs.csv", "--hidden", 8, "--out", "new/my model.pt").stdout.splitlines()
    assert {"auc", "f1", "threshold"} < {line.split()[0] for line in lines if line}
    assert lines[-1].endswith("sba-export 'new/my model.pt'")
    assert Checkpoint.load(Path("new/my model.pt")).segmenter is None  # there is no Chinese


@pytest.mark.slow
def test_options_reach_the_bundle(sba):
    Path("pairs.csv").write_text(FOUR)
    Path("stop.txt").write_text("it\n")
    Path("words.txt").write_text("c++\tn\n")
    options = "--valid pairs.csv --stopwords stop.txt --user-dict words.txt --max-tokens 3 "
    options += "--min-count 1 --hidden 5 --epochs 1 --optimize accuracy --json"
    assert json.loads(sba("train", "pairs.csv", *options.split()).stdout)["pairs"] == 4
    model = sba_infer.load(sba_export.export("model.pt"))
    with pytest.warns(UserWarning, match="3 tokens"):
        assert model.tokenize("Cancel it C++ refund hello") == ["cancel", "c++", "refund"]
    assert model.segmenter is None


@pytest.mark.slow
def test_the_seed_fixes_the_model_and_leaves_the_callers_random_numbers(few, tmp_path):
    before = torch.get_rng_state()
    first = train(few, tmp_path / "first.pt", **QUICK)
    assert torch.equal(before, torch.get_rng_state())
    assert same_weights(first, train(pd.DataFrame(few), tmp_path / "again.pt", **QUICK))
    assert not same_weights(first, train(few, tmp_path / "other.pt", seed=1, **QUICK))


@pytest.mark.slow
def test_a_resumed_run_gives_the_model_of_an_unbroken_one(few, tmp_path, ctrl_c_after, caplog):
    options = QUICK | {"epochs": 3}
    unbroken = train(few, tmp_path / "unbroken.pt", **options)
    out = train(few, tmp_path / "model.pt", **QUICK).path
    earlier = out.read_bytes()

    with ctrl_c_after(2), pytest.raises(KeyboardInterrupt):
        train(few, out, **options)
    assert out.read_bytes() == earlier

    with pytest.raises(SbaError, match="differs from this one in: data"):
        train(few[1:], out, resume=True, **options)
    with caplog.at_level(logging.INFO, "sba_train"):
        assert same_weights(unbroken, train(few, out, resume=True, **options))
    assert "Resuming after epoch 2" in caplog.text


@pytest.mark.slow
def test_training_stops_early_and_keeps_the_best_epoch(few, tmp_path, caplog):
    opposite = [Pair(a, b, 1 - label) for a, b, label in few]
    with caplog.at_level(logging.INFO, "sba_train"):
        trained = train(few, tmp_path / "model.pt", valid=opposite, **QUICK | {"epochs": 9})
    aucs = [
        float(record.args[3].split()[-1])
        for record in caplog.records
        if record.msg.startswith("Epoch")
    ]
    assert len(aucs) < 9
    assert trained.metrics["auc"] == pytest.approx(max(aucs), abs=1e-3)


def test_only_texts_beyond_max_tokens_are_counted_as_cut(caplog):
    rows = [Pair("a " * n, "b", n % 2) for n in range(1, 9)]
    data = Supervision("labelled pairs", rows)
    prepare(data, data, Settings(max_tokens=5, hidden=8))
    assert "Texts cut at 5 tokens: 3." in caplog.text


def test_the_split_is_seeded_and_keeps_both_labels(pairs):
    training, validation = split(pairs, 0, is_match)
    assert sorted(training + validation) == sorted(pairs)
    assert len(validation) == pytest.approx(len(pairs) / 10, abs=2)
    assert np.mean([pair.label for pair in validation]) == pytest.approx(0.5, abs=0.01)
    assert validation == split(pairs, 0, is_match)[1] != split(pairs, 1, is_match)[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "pairs.csv"),
        ("", "empty"),
        (FOUR.replace(",0", ",1"), "only one class"),
        (FOUR.replace("invoice,0", "invoice,maybe"), 'line 3: label "maybe"'),
        (FOUR.replace("yes,no,0\n", ""), "too few pairs"),
    ],
)
def test_bad_data_is_named_and_leaves_the_earlier_model(sba, checkpoint, content, message):
    Path("model.pt").write_bytes(checkpoint.read_bytes())
    if content is not None:
        Path("pairs.csv").write_text(content)
    assert message in sba("train", "pairs.csv", status=1).stderr.splitlines()[-1]
    assert Path("model.pt").read_bytes() == checkpoint.read_bytes()


@pytest.mark.parametrize(
    ("row", "error"),
    [(("a", None, 1), TypeError), (("a", "b"), TypeError), (("a", "b", 2), ValueError)],
)
def test_a_bad_row_is_named_by_its_position(tmp_path, row, error):
    with pytest.raises(error, match=r"(?i)row 1 of `data`"):
        train([("a", "b", 1), row], tmp_path / "model.pt")


@pytest.mark.parametrize(
    "option", [{"epochs": 0}, {"hidden": 1.5}, {"optimize": "luck"}, {"segmenter": "absent"}]
)
def test_a_bad_option_is_named(few, tmp_path, option):
    with pytest.raises(SbaError, match=next(iter(option))):
        train(few, tmp_path / "model.pt", **option)


def test_another_programs_file_is_never_replaced(few, tmp_path):
    torch.save({"weights": torch.zeros(1)}, out := tmp_path / "model.pt")
    with pytest.raises(SbaError, match="will not be replaced"):
        train(few, out, **QUICK)
    assert list(torch.load(out)) == ["weights"]
