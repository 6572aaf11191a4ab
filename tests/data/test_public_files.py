from pathlib import Path

import pytest

from sba_infer.data import read_classes, read_pairs
from sba_infer.errors import InputError

SHARED = Path(__file__).parents[3] / "shared"

pytestmark = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the public data sets in shared/, beside the checkout"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("atec/atec_nlp_sim_train.csv", 39_346),
        ("bq/train_part.csv", 20_019),
        ("bq/dev.csv", 10_000),
        ("bq/test.csv", 10_000),
        ("lcqmc/train.tsv", 238_766),
        ("lcqmc/dev.tsv", 8_802),
        ("lcqmc/test.tsv", 12_500),
        ("quora/train.tsv", 104_094),
        ("quora/dev.tsv", 10_000),
        ("quora/test.tsv", 10_000),
        ("quora/original_head.tsv", 9_998),
        ("mrpc/msr_paraphrase_train.txt", 4_076),
        ("mrpc/msr_paraphrase_test.txt", 1_725),
        *[
            (f"stsb/stsb-{language}-{split}.csv", count)
            for language in ("en", "zh")
            for split, count in (("train", 5_749), ("dev", 1_500), ("test", 1_379))
        ],
    ],
)
def test_public_pair_files_give_all_their_rows(name, count):
    pairs = read_pairs(SHARED / "data" / name, labels="graded" if "stsb" in name else "binary")
    assert sum(1 for _ in pairs) == count


def test_mrpc_keeps_its_quotes():
    path = SHARED / "data/mrpc/msr_paraphrase_train.txt"
    rows = [line.split("\t") for line in path.read_text("utf-8").split("\n")[1:] if line]
    expected = [(row[3].strip(), row[4].strip(), float(row[0])) for row in rows]
    assert list(read_pairs(path, labels="binary")) == expected


def test_a_class_file_sorted_by_label_gives_both_classes():
    labels = [label for _, label in read_classes(SHARED / "data/waimai/waimai_10k.csv")]
    assert (len(labels), set(labels)) == (11_987, {"0", "1"})


def test_every_saved_form_gives_the_clean_files_pairs_or_its_bad_line():
    clean = list(read_pairs(SHARED / "cases/clean.csv", labels="binary"))
    assert len(clean) == 4
    for path in filter(Path.is_file, (SHARED / "cases").iterdir()):
        if "_line_3" in path.name:
            with pytest.raises(InputError, match="line 3: "):
                list(read_pairs(path, labels="binary"))
        else:
            assert list(read_pairs(path, labels="binary")) == clean, path.name
