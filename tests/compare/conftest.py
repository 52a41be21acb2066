import pytest

from opsweep.compare.comparison import compare


@pytest.fixture
def compared(campaign, monkeypatch):
    """Save two frames of samples, and compare them without Snakemake. A side that is None is not written."""
    monkeypatch.chdir(campaign.folder)

    def run(old, new, **settings):
        for name, frame in (("old", old), ("new", new)):
            if frame is not None:
                frame.to_parquet(f"{name}.parquet")
        study = {"kind": "compare", "baseline": "old.parquet", "candidate": "new.parquet", **settings}
        return compare(campaign.configure({"check": study}).plan("check"))

    return run
