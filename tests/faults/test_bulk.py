"""A run with --out-dir that is killed at each of its steps."""

import itertools
import shutil
import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

MODEL = Path(__file__).parents[1] / "promises/stored/1/pairs.sba"


def files():
    return {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}


@pytest.mark.parametrize("ends_with", ["text1", "text2"])
def test_a_second_run_ends_with_the_bytes_of_an_unbroken_one(sba, run_in, tmp_path, ends_with):
    """One output is out of date and one is missing. The second run may have the old option."""
    Path("model").symlink_to(MODEL)
    encode = "encode model --out-dir out --data a.csv b.csv --columns"
    for name in "ab":
        Path(f"{name}.csv").write_text(f"text1,text2\n{name} refund,{name} parcel\n")
    whole = {}
    for column in ("text2", "text1"):
        sba(*encode.split(), column)
        whole[column] = files()
    for path in Path("out").glob("*b.csv*"):
        path.unlink()
    Path("out").rename("start")

    for step in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("start", "out")
        code = f"at('.*/out', kill, {step}); sba('{encode} text2')"
        status, errors = run_in(tmp_path, code)
        if status == 0:
            break
        assert status == -signal.SIGKILL, errors
        for name, data in files().items():
            assert data in (whole["text1"][name], whole["text2"][name])
        sba(*encode.split(), ends_with)
        assert files() == whole[ends_with]
    assert step > 20
