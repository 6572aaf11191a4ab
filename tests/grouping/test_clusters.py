"""Clustering: the linkage, `cluster`, and `sba cluster`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from sba_infer import Index
from sba_infer.grouping import linkage
from sba_infer.grouping.clusters import cluster

PASSWORD = ["I forgot my password", "forgot the password", "how do I reset my password"]
PARCEL = ["where is my parcel", "where's my parcel now", "track my parcel"]
TEXTS = [PARCEL[0], *PASSWORD, "", "is it going to rain", *PARCEL[1:], "I FORGOT my password"]


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in set(labels)}


def by_definition(vectors, threshold):
    scores, groups = vectors @ vectors.T, [[row] for row in range(len(vectors))]
    while pairs := [(a, b) for n, a in enumerate(groups) for b in groups[:n]]:
        a, b = max(pairs, key=lambda pair: scores[np.ix_(*pair)].mean())
        if scores[np.ix_(a, b)].mean() < threshold:
            break
        groups = [a + b, *(group for group in groups if group not in (a, b))]
    return set(map(frozenset, groups))


@pytest.mark.parametrize("threshold", [-1, 0.1, 0.5, 0.99])
def test_the_linkage_is_average_linkage_with_repeats_counted(threshold):
    random = np.random.default_rng(0)
    vectors, counts = unit(random.normal(size=(16, 4))), random.integers(1, 4, 16)
    labels = linkage.average_linkage(vectors, counts.astype(np.float32), threshold)
    assert partition(labels.repeat(counts)) == by_definition(vectors.repeat(counts, 0), threshold)


def test_clusters_that_blocks_cut_apart_are_joined(monkeypatch):
    monkeypatch.setattr(linkage, "_BLOCK", 64)
    random = np.random.default_rng(0)
    truth = random.integers(0, 80, 1500)
    vectors = unit(random.normal(size=(80, 64))[truth] + 0.6 * random.normal(size=(1500, 64)))
    labels = linkage.average_linkage(vectors, np.ones(1500, np.float32), 0.5)
    assert len(partition(labels) & partition(truth)) >= 72


def test_equal_vectors_end_the_chain():
    assert not linkage.average_linkage(unit(np.ones((50, 4))), np.ones(50, np.float32), 0.5).any()


def test_the_largest_group_comes_first_with_its_typical_phrasing(base):
    labels, clusters = cluster(base, iter(TEXTS))
    assert labels == [1, 0, 0, 0, -1, 2, 1, 1, 0]
    assert [(c.count, c.positions) for c in clusters] == [
        (4, [1, 2, 3, 8]),
        (3, [0, 6, 7]),
        (1, [5]),
    ]
    assert clusters[0].text == clusters[0].phrasings[0] == PASSWORD[0]
    assert sorted(clusters[0].phrasings) == sorted(PASSWORD)


def test_texts_that_all_ask_one_thing_are_one_group(base):
    texts = [
        f"{hello} I {lost} my password{end}"
        for hello in ("", "hi,", "help,", "sorry,", "oh no,")
        for lost in ("forgot", "have forgotten", "lost", "can't remember")
        for end in ("", " again", ", what now?")
    ]
    assert set(cluster(base, texts).labels) == {0}
    assert len(cluster(base, texts, 0.95).clusters) > 10


def test_no_texts_and_bad_arguments(base):
    assert cluster(base, []) == ([], [])
    assert cluster(base, ["", " "]) == ([-1, -1], [])
    assert cluster(base, ["one"] * 3).labels == [0, 0, 0]
    with pytest.raises(TypeError, match="not one str"):
        cluster(base, "refund")
    with pytest.raises(ValueError, match="from -1 to 1"):
        cluster(base, ["a"], 35)


def test_the_table_becomes_an_faq_once_its_answers_are_filled_in(run, base):
    odd = "I forgot my password | reset;\nhelp"
    Path("in.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in [*TEXTS, odd]))
    run("cluster", "--data", "in.jsonl", "--out", "groups.csv")
    with Path("groups.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["count"] for row in rows] == ["5", "3", "1"]
    with Path("groups.csv").open("w", encoding="utf-8", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(row | {"answer": f"Answer {n}"} for n, row in enumerate(rows))
    run("index", "--data", "groups.csv", "--out", "faq")
    hits = [hits[0] for hits in Index.load("faq", base).search([odd, PARCEL[2]])]
    found = [(hit.text, hit.metadata["answer"]) for hit in hits]
    assert found == [(odd, "Answer 0"), (PARCEL[2], "Answer 1")]
    again = run("cluster", "--data", "in.jsonl", "--out", "groups.csv", status=1)
    assert "will not be replaced" in again.stderr


def test_a_log_shows_what_was_missed_and_what_an_index_answers(run):
    Path("faq.csv").write_text("id,question,answer\n7,Where is my parcel?,Wait\n8,Pay <b>,Do\n")
    run("index", "--data", "faq.csv", "--out", "faq")
    lines = [
        json.dumps({"time": "now", "query": text, "hit": {"id": 7} if text in PARCEL[:2] else None})
        for text in [*TEXTS, "<script>alert(1)</script>"]
    ]
    lines.insert(2, '{"time":"now","qu')
    Path("queries.log").write_text("\n".join([*lines, '{"time":"now","query":"half']))
    result = run(
        "cluster", "--data", "queries.log", "--index", "faq", "--json", "--report", "r.html"
    )
    password, parcel, *_ = map(json.loads, result.stdout.splitlines())
    assert (password["count"], password["missed"], password["answered"]) == (4, 4, False)
    assert (parcel["missed"], parcel["answered"], parcel["nearest_id"]) == (1, True, 7)
    assert "line 3" in result.stderr
    page = Path("r.html").read_text("utf-8")
    assert "Answered by: Where is my parcel?" in page
    assert ("&lt;script&gt;" in page, "<script" in page) == (True, False)


def test_a_hit_with_a_conflict_is_no_answer(run):
    Path("faq.csv").write_text("question,answer\nHow do I send $100 to my landlord?,So\n")
    run("index", "--data", "faq.csv", "--out", "faq")
    query, hit = "How do I send $1000 to my landlord?", {"conflict": {"kind": "number"}}
    Path("queries.log").write_text(json.dumps({"time": "now", "query": query, "hit": hit}) + "\n")
    group = json.loads(run("cluster", "--data", "queries.log", "--index", "faq", "--json").stdout)
    assert (group["missed"], group["answered"], group["nearest_id"]) == (1, False, 0)


def test_a_file_with_no_text_is_refused(run):
    Path("queries.log").write_text('{"time":"now","query":"","hit":null}\n')
    assert "no text to group" in run("cluster", "--data", "queries.log", status=1).stderr
