import pytest
import torch
from torch.serialization import get_crc32_options, set_crc32_options

from sba_infer import SbaError
from sba_train.checkpoint import FORMAT, Checkpoint


def test_one_flipped_bit_in_the_weights_is_refused_by_name(sba, checkpoint, tmp_path):
    data = bytearray(checkpoint.read_bytes())
    data[data.index(Checkpoint.load(checkpoint).weights["dense.bias"].numpy().tobytes())] ^= 1
    (tmp_path / "model.pt").write_bytes(data)
    assert "model.pt is damaged" in sba("export", "model.pt", status=1).stderr


@pytest.mark.slow
def test_no_changed_byte_of_the_file_changes_what_is_read(tmp_path):
    weights = torch.arange(1.0, 9.0)
    FORMAT.write(path := tmp_path / "model.pt", {"weights": weights, "threshold": 0.5})
    whole, refusals = path.read_bytes(), []
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            found = FORMAT.read(path)
        except SbaError as error:
            refusals.append(str(error))
        else:  # it was padding, or a date
            assert (found["weights"].tolist(), found["threshold"]) == (weights.tolist(), 0.5)
    assert {refusal.split()[0] for refusal in refusals} == {str(path)}


def test_checksums_are_written_though_the_caller_has_turned_them_off(tmp_path):
    set_crc32_options(False)
    try:
        FORMAT.write(tmp_path / "model.pt", {"threshold": 0.5})
        assert not get_crc32_options()
    finally:
        set_crc32_options(True)
    assert FORMAT.read(tmp_path / "model.pt") == {"threshold": 0.5}


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": "high"},
        {"threshold": float("nan")},
        {"calibration": {}},
        {"classes": ["one"]},
        {"segmenter": {"name": "default", "sha256": "*"}},
        {"sizes": {"vocabulary": -1}},
        {"vocabulary": {}},
        {"normalization": None},
    ],
)
def test_a_whole_file_with_wrong_contents_is_refused_in_one_line(checkpoint, tmp_path, change):
    torch.save(torch.load(checkpoint) | change, tmp_path / "model.pt")
    with pytest.raises(SbaError, match=r"model\.pt is damaged: [^\n]*$"):
        Checkpoint.load(tmp_path / "model.pt")
