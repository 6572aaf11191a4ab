"""Every way to a match goes through the check."""

import csv
import json
import pickle

import pytest

import sba_infer
from sba_infer.conflicts import KINDS
from sba_infer.errors import InputError

THERE, BACK = "flights from London to Paris", "flights from Paris to London"
SAME = "flights to Paris from London"
SWAP = {"kind": "swap", "a": "London", "b": "Paris"}


@pytest.fixture(params=["base-1", "base-2"])
def ready(request):
    return sba_infer.load(request.param)


def test_a_conflict_rules_out_a_match_and_leaves_the_score(ready):
    found = ready.compare(THERE, BACK)
    assert found.score == ready.score(THERE, BACK) > ready.threshold
    assert (found.match, found.probability, found.conflict._asdict()) == (False, 0, SWAP)
    many = ready.compare(THERE, [BACK, SAME, "is the cafe open", ""])
    assert many.match.tolist() == [False, True, False, False]
    assert many.conflict == [found.conflict, None, None, None]
    assert ready.match(THERE, [BACK, SAME]).tolist() == [False, True]
    assert ready.probability(THERE, SAME) == pytest.approx(many.probability[1])
    assert many.probability[1] > 0.5


@pytest.mark.filterwarnings("ignore:A text has more than")
def test_what_lies_past_the_last_token_is_checked(ready):
    opening = "We have been your customers for many years, and we like the shop a great deal. " * 12
    found = ready.compare(opening + "Is there a car park?", opening + "Can I pay by cheque?")
    assert (found.score, found.match, found.conflict.kind) == (1, False, "template")


def test_the_checks_can_be_chosen_and_travel_with_the_model(ready):
    assert ready.checks == KINDS
    ready.checks = "Name, number"
    assert pickle.loads(pickle.dumps(ready)).checks == ("number", "name")
    assert ready.match(THERE, BACK)
    ready.checks = []
    assert ready.compare(THERE, BACK).conflict is None
    with pytest.raises(InputError, match="no check 'numbers'"):
        ready.checks = ["numbers"]


def test_the_commands_show_the_conflict(sba, tmp_path):
    for command in ("score", "explain"):
        lines = sba(command, "base-1", THERE, BACK).stdout.splitlines()
        assert lines[-2:] == ["match     no", "conflict  swap: London, Paris"]
        assert json.loads(sba(command, "base-1", THERE, BACK, "--json").stdout)["conflict"] == SWAP
        assert "yes" in sba(command, "base-1", THERE, BACK, "--checks", "none").stdout

    (tmp_path / "pairs.csv").write_text(f"text1,text2\n{THERE},{BACK}\n{THERE},{SAME}\n")
    scoring = ("score", "base-1", "--data", "pairs.csv")
    printed = [json.loads(line) for line in sba(*scoring, "--json").stdout.splitlines()]
    assert [row["conflict"] for row in printed] == [SWAP, None]
    sba(*scoring, "--out", "scores.csv")
    with (tmp_path / "scores.csv").open(encoding="utf-8-sig") as file:
        assert [row["conflict"] for row in csv.DictReader(file)] == ["swap: London, Paris", ""]
