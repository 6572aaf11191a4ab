import copy
import os
import pickle
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from sba_infer import Index, SbaError, deduplicate
from sba_infer.search.entries import Defaults, State, Stored


def contents(index):
    return sorted(index.search("refund", 10**9), key=lambda hit: str(hit.id))


def brute_force(model, entries, query, top_k, min_score):
    """`entries` maps ids to texts, in the order of their adding."""
    scores = model.score(query, list(entries.values())).tolist()
    hits = [
        (id, text, score)
        for (id, text), score in zip(entries.items(), scores, strict=True)
        if text and query and score >= min_score
    ]
    return sorted(hits, key=lambda hit: -hit[2])[:top_k]


def test_search_equals_brute_force_through_adds_replacements_and_removals(model, texts):
    (model := copy.copy(model)).checks = "none"
    rng, index, entries = random.Random(0), Index(model), {}
    pool = [*texts[:25], ""]  # few, so that many entries tie
    for _ in range(30):
        ids = rng.sample([*range(40), *"0123456789"], rng.randint(0, 12))
        added = rng.choices(pool, k=len(ids))
        assert index.add(added, ids) == ids
        entries = {id: text for id, text in entries.items() if id not in ids}
        entries |= dict(zip(ids, added, strict=True))
        removed = rng.sample(list(entries), rng.randint(0, len(entries) // 3))
        index.remove(removed)
        entries = {id: text for id, text in entries.items() if id not in removed}

        queries = rng.choices([*pool, *texts[25:30]], k=3)
        options = rng.choice([1, 2, 5, 100]), rng.choice([-1, 0.3, 1])
        expected = [brute_force(model, entries, query, *options) for query in queries]
        assert len(index) == len(entries)
        assert [[h[:3] for h in hits] for hits in index.search(queries, *options)] == expected
        assert [hit[:3] for hit in index.search(queries[0], *options)] == expected[0]


def test_a_repeat_scores_one_and_a_stranger_is_no_match(model, texts):
    index = Index(model)
    index.add(texts[:200])
    for number, hits in enumerate(index.search(texts[:200], min_score=1)):
        assert (number, texts[number], 1.0) in [hit[:3] for hit in hits]
    assert index.search("what's the weather", min_score=0.99) == []
    score = index.search("what's the weather")[0].score
    assert index.search("what's the weather", min_score=score)[0].score == score
    assert index.search("what's the weather", min_score=score + 1e-12) == []


def test_a_repeat_scores_one_in_an_index_from_another_precision(model, texts):
    vectors = model.encode(texts[:20]) + np.random.default_rng(0).normal(0, 2e-4, (20, 128))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    entries = [Stored(number, text, "null") for number, text in enumerate(texts[:20])]
    index = Index(model, state=State.of(vectors.astype(np.float32), entries, 20, Defaults()))
    assert [hits[0].id for hits in index.search(texts[:20], min_score=1)] == list(range(20))


def test_texts_with_no_tokens_match_nothing(model):
    index = Index(model)
    assert (index.search("refund"), index.search(["a", "b"]), index.search([])) == (
        [],
        [[], []],
        [],
    )
    index.add(["", "refund", "\u200b"])
    assert len(index) == 3
    assert [hit.id for hit in index.search("parcel")] == [1]
    assert (index.search(""), index.search([" ", "\u200b"])) == ([], [[], []])


def test_default_ids_are_never_used_twice(model, tmp_path):
    index = Index(model)
    assert index.add(["a", "b"]) == [0, 1]
    index.add(["c", "d"], ids=[7, "8"])
    index.remove([0, 1, 7, "8"])
    index.save(tmp_path / "index")
    for each in (Index.load(tmp_path / "index", model), pickle.loads(pickle.dumps(index)), index):
        assert each.add(["e"]) == [8]


def test_ordinary_containers_and_lone_values_work(model):
    index = Index(model)
    series = pd.Series(["refund", "parcel"], index=[5, 3])
    ids = index.add(series, np.array([10, 11]), ({"n": np.int64(n)} for n in range(2)))
    ids += index.add(np.array(["invoice"]), np.array(["ab"]))
    ids += index.add("password", "cd", {"tags": ("x", np.float32(0.5))})
    assert [(id, type(id)) for id in ids] == [(10, int), (11, int), ("ab", str), ("cd", str)]
    assert [hit.metadata for hit in contents(index)] == [
        {"n": 0},
        {"n": 1},
        None,
        {"tags": ["x", 0.5]},
    ]
    assert [hits[0].id for hits in index.search(iter(series))] == [10, 11]
    index.remove("ab")
    index.remove(10)
    assert [hit.id for hit in contents(index)] == [11, "cd"]


def test_callers_cannot_change_the_index_through_their_objects(model):
    index, metadata = Index(model), [{"tags": ["a"]}]
    index.add(["refund"], metadata=metadata).clear()
    metadata[0]["tags"].append("b")
    index.search("refund")[0].metadata["tags"].append("c")
    assert index.search("refund")[0].metadata == {"tags": ["a"]}


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda i: i.add(["a", None], [0, 1]), TypeError, "position 1"),
        (lambda i: i.add(["a", "b"], [0]), ValueError, "length 1"),
        (lambda i: i.add(["a", "b"], [0, 0]), ValueError, "0 twice"),
        (lambda i: i.add(["a", "b"], [0, 1.0]), TypeError, "position 1"),
        (lambda i: i.add(["a", "b"], [0, True]), TypeError, "not bool"),
        (lambda i: i.add(["a", "b"], [0, 10**5000]), ValueError, "bits"),
        (lambda i: i.add(["a", "b"], {0, 1}), TypeError, "no order"),
        (lambda i: i.add(["a", "b"], "xy"), ValueError, "length 1"),
        (lambda i: i.add(["a", "b"], metadata={"x": 1, "y": 2}), TypeError, "not dict"),
        (lambda i: i.add(["a", "b"], metadata=[1]), ValueError, "length 1"),
        (lambda i: i.add(["a", "b"], metadata=[1, {"x": {2}}]), TypeError, "position 1.*set"),
        (lambda i: i.add(["a"], metadata=[{1: 2}]), TypeError, "key 1"),
        (lambda i: i.add(["a"], metadata=[float("nan")]), ValueError, "nan"),
        (lambda i: i.add(["a"], metadata=[10**5000]), ValueError, "position 0"),
        (lambda i: i.add(["a"], metadata=[CYCLE]), ValueError, "nested"),
        (lambda i: i.remove([0, "1"]), ValueError, "no id '1'"),
        (lambda i: i.remove(None), TypeError, "not None"),
        (lambda i: i.search(["a", b"b"]), TypeError, "position 1 of `query`"),
        (lambda i: i.search("a", top_k=0), ValueError, "top_k"),
        (lambda i: i.search("a", top_k=2.5), TypeError, "top_k"),
        (lambda i: i.search("a", min_score=float("nan")), ValueError, "min_score"),
        (lambda i: i.search("a", min_score="0.5"), TypeError, "min_score"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(index, call, error, message):
    before = contents(index)
    with pytest.raises(error, match=message) as raised:
        call(index)
    assert isinstance(raised.value, SbaError)
    assert contents(index) == before
    assert index.add(["new"]) == [40]


def test_classifiers_and_paths_are_refused(other_model, monkeypatch):
    monkeypatch.setattr(other_model.pipeline, "labels", ("yes", "no"))
    for use in (Index, lambda model: deduplicate(model, ["a"])):
        with pytest.raises(ValueError, match="classifier"):
            use(other_model)
        with pytest.raises(TypeError, match=r"sba_infer\.load"):
            use("model.sba")


def test_single_adds_and_removals_copy_each_vector_a_few_times_at_most(model):
    index, copied = Index(model), 0
    steps = [lambda: index.add("a")] * 600 + [lambda n=n: index.remove(n) for n in range(600)]
    for step in steps:
        before = index.state.vectors
        step()
        copied += 0 if np.shares_memory(before, index.state.vectors) else len(before)
    assert copied < 8 * 600
    assert len(index.state.vectors) == 0


def test_searches_beside_a_writer_see_each_change_whole(model, texts):
    index, done = Index(model), threading.Event()
    scores = dict(zip(texts[:60], model.score("refund", texts[:60]).tolist(), strict=True))

    def write(turn):
        index.add(texts[turn % 50 : turn % 50 + 10], range(10), [turn] * 10)

    def read():
        turns = set()
        while not done.is_set():
            hits = index.search("refund", 50)
            assert len(hits) == 10
            assert len({hit.metadata for hit in hits}) == 1
            assert all(hit.score == scores[hit.text] for hit in hits)
            turns.add(hits[0].metadata)
        return turns

    write(0)
    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            list(pool.map(write, range(1, 200)))
        finally:
            done.set()
    assert len(set().union(*(reader.result() for reader in readers))) > 1


def test_pickles_and_copies_are_equal_and_independent(index):
    index.remove([3, 4])
    for twin in (pickle.loads(pickle.dumps(index, 5)), copy.copy(index), copy.deepcopy(index)):
        assert contents(twin) == contents(index)
        twin.add(["refund"], [0])
        assert twin.search("refund")[0].score == 1 > index.search("refund")[0].score


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_beside_a_writer_can_write_and_search(index, texts):
    done = threading.Event()

    def write():
        while not done.is_set():
            index.add(texts[:5], range(5))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(3):
            if not (child := os.fork()):
                try:
                    signal.alarm(30)
                    index.add("refund", "new")
                    os._exit(0 if (index.search("refund")[0].id, len(index)) == ("new", 41) else 1)
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
        writer.join()
