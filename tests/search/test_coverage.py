"""Texts whose words a model does not know."""

from pathlib import Path

import pytest

import sba_infer
from sba_infer.tokenizer import Vocabulary
from tests import made_up

ENGLISH = ["Who waters the plants", "Lunch is served upstairs", "Bring your own towel"]


@pytest.fixture(scope="module")
def chinese_only(tmp_path_factory):
    vocabulary = Vocabulary(tuple("退款订单取消"))
    checkpoint = made_up.untrained(vocabulary=vocabulary, embedding=8, hidden=8)
    return made_up.unchecked_bundle(tmp_path_factory.mktemp("chinese"), checkpoint)


@pytest.mark.slow
def test_they_are_duplicates_only_with_the_same_tokens(chinese_only):
    model = sba_infer.load(chinese_only)
    assert model.score(ENGLISH[0], ENGLISH[1:]).min() > 0.5
    texts = [*ENGLISH, ENGLISH[1].upper(), "取消订单", "订单取消"]
    kept, dropped = sba_infer.deduplicate(model, texts, threshold=0.5)
    assert (kept, [row[:2] for row in dropped]) == ([0, 1, 2, 4], [(3, 1), (5, 4)])


@pytest.mark.parametrize(
    "command",
    ["dedup --out kept.txt", "index --out index", "encode --out v.npy", "score", "evaluate"],
)
@pytest.mark.parametrize(
    ("texts", "warned"), [(ENGLISH, True), (["退款", "订单", "取消 ok"], False)]
)
def test_a_file_of_them_gets_a_warning(sba, chinese_only, command, texts, warned):
    name, *options = command.split()
    rows = texts if options else [f"{text}\t{texts[0]}\t{i % 2}" for i, text in enumerate(texts)]
    Path("data.txt").write_text("\n".join(rows), encoding="utf-8")
    errors = sba(name, chinese_only, "--data", "data.txt", *options).stderr
    assert ("Warning: The model knows few of the words" in errors) == warned
