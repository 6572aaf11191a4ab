import csv
import shutil
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

pytestmark = pytest.mark.slow

TRAIN = "train pairs.csv --segmenter chars --hidden 8 --epochs 3"
KILLED = -signal.SIGKILL


@pytest.fixture(scope="module")
def unbroken(run_in, tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("unbroken")
    with (folder / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows((a, b, int(label)) for a, b, label in pairs[::61])
    status, errors = run_in(folder, f"sba({TRAIN!r})")
    assert status == 0, errors
    return folder


@pytest.fixture
def earlier(unbroken, checkpoint, tmp_path):
    """Puts the data and another model in the test's folder, and gives that model's bytes."""
    shutil.copy(unbroken / "pairs.csv", tmp_path)
    shutil.copy(checkpoint, tmp_path / "model.pt")
    return checkpoint.read_bytes()


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("at('os.rename .*state.pt', kill)", KILLED, ""),
        ("at('os.rename .*state.pt', kill, 2)", KILLED, ""),
        ("at('os.rename .*/.model.pt.sba', kill)", KILLED, ""),
        ("at('open .*/.events', ctrl_c, 3)", 1, "Error: Interrupted. Add --resume"),
        ("disk_full_at(100)", 1, "tfevents.00001 could not be written: File too large"),
        ("disk_full_at(100_000)", 1, "state.pt could not be written: File too large"),
        (
            "at('open .*/.model.pt.sba', lambda: disk_full_at(100_000))",
            1,
            "Error: model.pt could not be written: File too large",
        ),
    ],
)
def test_after_a_fault_the_earlier_model_is_whole_and_resuming_gives_the_unbroken_one(
    child, unbroken, earlier, tmp_path, fault, status, message
):
    assert message in child(f"{fault}\nsba({TRAIN!r})", status).splitlines()[-1]
    assert (tmp_path / "model.pt").read_bytes() == earlier
    assert bool(list(tmp_path.rglob("*.partial"))) == (status == KILLED)

    assert "planned" not in child(f"sba('{TRAIN} --resume')")
    resumed, expected = (torch.load(folder / "model.pt") for folder in (tmp_path, unbroken))
    torch.testing.assert_close(resumed["weights"], expected["weights"], rtol=0, atol=0)
    for key in ("threshold", "calibration", "validation"):
        assert resumed[key] == expected[key]
    curves = EventAccumulator(str(max((tmp_path / "model.pt.run").glob("2*")))).Reload()
    assert [event.step for event in curves.Scalars("validation/auc")] == [1, 2, 3]


def test_resuming_with_other_epochs_says_that_the_model_will_differ(child, unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    assert "planned for 3 epochs" in child(f"sba('{TRAIN} --resume --epochs 4')")


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip, "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "is damaged"),
        (lambda path: torch.save(torch.load(path) | {"modules": {}}, path), "is damaged"),
        (lambda path: torch.save(torch.load(path) | {"format_version": 3}, path), "has format"),
    ],
)
def test_a_bad_state_is_refused_by_name(child, unbroken, tmp_path, damage, message):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    damage(tmp_path / "model.pt.run" / "state.pt")
    assert f"state.pt {message}" in child(f"sba('{TRAIN} --resume')", 1).splitlines()[-1]


def test_a_damaged_checkpoint_can_be_trained_over(child, earlier, tmp_path):
    (tmp_path / "model.pt").write_bytes(earlier[:1000])
    child(f"sba('{TRAIN} --epochs 1')")
    assert torch.load(tmp_path / "model.pt")["sizes"]["hidden"] == 8


def test_a_file_in_the_run_folders_place_is_named_before_training(child, earlier, tmp_path):
    (tmp_path / "model.pt.run").write_text("mine")
    errors = child(f"sba({TRAIN!r})", 1)
    assert "model.pt.run must be a writable folder" in errors
    assert "Training on" not in errors
