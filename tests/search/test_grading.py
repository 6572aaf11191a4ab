from sba_bench.system.dedup import grade, labelled_groups


def test_drops_are_graded_by_the_groups_that_matching_pairs_link(tmp_path):
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("text1,text2,label\naa,bb,1\ncc,dd,1\ndd,ee,0\nbb,dd,1\nff,ee,0\n")
    groups = labelled_groups((pairs,))
    assert groups == dict.fromkeys(["aa", "bb", "cc", "dd"], "aa") | {"ee": "ee", "ff": "ff"}
    figures = grade([("cc", "aa"), ("ff", "ee")], groups)
    assert figures == {"dropped": 2, "precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5}
