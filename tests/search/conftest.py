import pytest


@pytest.fixture
def small_forest(monkeypatch):
    """For tests that do not judge how well the model guides."""
    monkeypatch.setattr("opsweep.sweep.search.model.TREES", 2)
