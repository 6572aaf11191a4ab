import numpy as np
import pytest
import torch
from click.testing import CliRunner

from sba_bench.accuracy import __main__ as experiments
from sba_bench.accuracy import runs, scoring
from sba_bench.accuracy.baselines import NETWORKS
from sba_bench.accuracy.datasets import SETS
from sba_infer.data import Pair
from sba_train.examples import faq, faq_pairs
from sba_train.network import Sizes


@pytest.mark.parametrize("name", NETWORKS)
def test_a_baseline_does_not_see_its_padding(name):
    torch.manual_seed(0)
    network = NETWORKS[name](Sizes(20, 8, 8, 8, 8), 0.0).eval()
    alone = network(torch.tensor([[3, 4, 5]]), torch.tensor([3]))[0]
    padded = network(torch.tensor([[3, 4, 5, 0, 0], [1, 2, 3, 4, 5]]), torch.tensor([3, 5]))[0]
    torch.testing.assert_close(padded[:1], alone)


def test_semevals_f1_counts_a_wrong_direction_and_leaves_out_other():
    actual = ["Cause(e1,e2)", "Cause(e2,e1)", "Part(e1,e2)", "Other"]
    predicted = ["Cause(e1,e2)", "Cause(e1,e2)", "Part(e1,e2)", "Part(e1,e2)"]
    assert scoring.semeval_macro_f1(predicted, actual) == pytest.approx((1 / 2 + 2 / 3) / 2)


def test_top_ten_counts_partners_among_all_second_texts():
    def on_a_circle(texts):
        angles = np.array(list(map(float, texts))) / 100
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)

    others = [Pair("0", str(n), 0.0) for n in range(1, 40)]
    assert (
        scoring.recall_at_10(on_a_circle, [Pair("0", "9.5", 1), Pair("0", "20.5", 1), *others])
        == 0.5
    )


@pytest.mark.slow
def test_finished_runs_are_kept(tmp_path, monkeypatch):
    pairs = faq_pairs([phrasing for phrasing in faq() if phrasing.language == "en"])[::25]
    (tmp_path / "atec").mkdir()
    rows = "".join(f"{a}\t{b}\t{label:.0f}\n" for a, b, label in pairs)
    (tmp_path / "atec/atec_nlp_sim_train.csv").write_text(rows)
    arguments = [
        str(tmp_path),
        "--out",
        str(tmp_path / "out"),
        "--only",
        "comparison-atec-*cnn-[01]",
    ]

    first = CliRunner().invoke(experiments.main, arguments, catch_exceptions=False).stdout
    (row,) = (line for line in first.splitlines() if "Siamese CNN" in line)
    assert row.count("±") == 6
    monkeypatch.setattr(runs, "carry_out", lambda *_: pytest.fail("A run was repeated."))
    assert CliRunner().invoke(experiments.main, arguments, catch_exceptions=False).stdout == first


def test_a_check_that_helps_in_validation_counts_in_the_test_figures():
    pairs = [Pair("send 2 boxes", f"please send {n} boxes", float(n == 2)) for n in (2, 3, 4)]
    found = scoring.pair_figures(lambda texts: np.ones((len(texts), 1)) / 2, [], pairs, pairs, True)
    assert (found["accuracy"], found["accuracy_unchecked"]) == (1, pytest.approx(2 / 3))


def test_semeval_is_read_whole(public_data):
    splits = SETS["semeval"](public_data)
    assert (len(splits.training.rows), len(splits.test)) == (8000, 2717)
    assert len({row.b for row in splits.training.rows}) == 19
