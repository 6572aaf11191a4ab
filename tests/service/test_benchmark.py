"""What the load benchmark reports. Nothing here depends on how fast anything is."""

import shutil

import pytest

from sba_bench.system import service

pytest.importorskip("sba_infer.service.server", reason="the serve extra is not installed")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wrk"), reason="wrk is not on PATH")
def test_wrk_meets_no_error_at_64_connections_and_only_429_when_overloading(
    bundle, texts, monkeypatch
):
    monkeypatch.setattr(service, "CASES", [(1, 64)])
    monkeypatch.setattr(service, "TUNING_PAIRS", 4)
    report = service.measure(bundle, list(zip(texts[:300], texts[300:], strict=True)), 1, 1)
    ours, stock = report["results"]
    assert [(row["server"], row["errors"]) for row in (ours, stock)] == [
        ("native", 0),
        ("stock", 0),
    ]
    assert ours["ratio"] == ours["requests_per_second"] / stock["requests_per_second"]
    assert 0 < ours["p50_ms"] <= ours["p99_ms"]
    assert report["overload"]["refused_429"] > 0
    assert report["overload"]["other_errors"] == 0
