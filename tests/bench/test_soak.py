from click.testing import CliRunner

from sba_bench import soak


def test_the_soak_passes_a_sound_model(bundle, texts, tmp_path):
    (data := tmp_path / "texts.txt").write_text("\n".join(texts))
    result = CliRunner().invoke(soak.main, [str(bundle), str(data), "--texts", "4000"])
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-1].replace(",", "").split()[:2] == ["4000", "0"]


def test_the_soak_notices_one_wrong_bit(model, texts):
    serial = model.encode(texts[:1])
    serial.view("u4")[0, 5] ^= 1
    assert soak.count_wrong(model, texts[:1], serial, 10, seed=0) == 10
