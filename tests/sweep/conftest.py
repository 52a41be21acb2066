import pytest


@pytest.fixture
def small_forests(request, monkeypatch):
    """Only the tests on real sweeps judge a selector's estimates at their full size."""
    if "reference" not in request.fixturenames:
        monkeypatch.setattr("opsweep.sweep.selector.estimate.TREES", 4)
        monkeypatch.setattr("opsweep.sweep.selector.learn.FOLDS", 5)
        monkeypatch.setattr("opsweep.sweep.selector.estimate.MIN_PROBES", 200)
