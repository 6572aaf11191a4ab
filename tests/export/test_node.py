"""The Node example of docs/other-languages.md, run as it stands."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_export import export, samples
from sba_infer.bundle import BASE
from sba_infer.errors import TruncationWarning

PAGE = Path(__file__).parents[2] / "docs" / "other-languages.md"
ODD = ["", " \u200b", "請問怎麼 退款 🦜", "Can’t find my ＶＩＰ crad, café 12345!", "refund " * 200]


@pytest.mark.slow
def test_node_gives_our_vectors(tmp_path, texts, monkeypatch):
    if not (modules := os.environ.get("SBA_TEST_NODE_MODULES")):
        pytest.skip("SBA_TEST_NODE_MODULES does not name a folder with the page's npm packages")
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)
    model = sba_infer.load(export(BASE, tmp_path / "model.sba"), precision="fp32")
    page = PAGE.read_text(encoding="utf-8")
    (example,) = re.findall(r"```js\n(.*?)```", page, re.DOTALL)
    batches = [[*ODD, *texts[:200]], [""]]
    more = f"for (const b of {json.dumps(batches)}) console.log(JSON.stringify(await encode(b)));"
    (tmp_path / "score.mjs").write_text(example + more, encoding="utf-8")
    (tmp_path / "node_modules").symlink_to(modules)
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    printed = subprocess.check_output(["node", "score.mjs"], cwd=tmp_path, env=environment)
    score, *found = printed.decode().splitlines()
    assert f"$ node score.mjs\n{score}\n" in page
    with pytest.warns(TruncationWarning):
        expected = [model.encode(batch) for batch in batches]
    for vectors, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(json.loads(vectors), wanted, rtol=0, atol=1e-4)
