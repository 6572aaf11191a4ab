import pytest


@pytest.fixture
def stock_pkuseg(pkuseg_folder, monkeypatch):
    """The baselines get the small pkuseg model that the tests' bundle was made with."""
    from sba_bench.speed import peers

    small = peers.pkuseg.find(pkuseg_folder)
    monkeypatch.setattr(peers.pkuseg, "find", lambda _: small)
    monkeypatch.setattr(peers.pkuseg, "find_again", lambda _: small)
