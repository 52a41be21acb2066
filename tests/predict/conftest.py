import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """A Chip makes its folder in the working one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPSWEEP_CHIPS", raising=False)
