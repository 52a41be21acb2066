import pytest

from opsweep.workflow import codehash


@pytest.mark.parametrize(
    "statement",
    [
        "import opsweep.kind.deep",
        "from opsweep.kind import deep",
        "from opsweep.kind.deep import (\n    one,\n    two,\n)",
        "def late():\n    from .deep import one",
    ],
)
def test_an_edit_counts_however_the_module_is_imported(tmp_path, monkeypatch, statement):
    package = tmp_path / "opsweep"
    (package / "kind").mkdir(parents=True)
    monkeypatch.setattr(codehash, "PACKAGE", package)
    (tmp_path / "script.py").write_text("from opsweep.kind.near import something\n")
    (package / "kind/near.py").write_text(
        f'"""Prose that starts like code:\nimport it from opsweep, or from .... import it."""\n{statement}\n'
    )

    def hash_with(name, text):
        (package / "kind" / name).write_text(text)
        forget()
        return codehash.code_hash(tmp_path / "script.py")

    def forget():
        for function in vars(codehash).values():
            getattr(function, "cache_clear", lambda: None)()

    try:
        first = hash_with("deep.py", "one = 1")
        assert hash_with("unused.py", "x = 1") == first
        edited = hash_with("deep.py", "one = 2")
        assert len({first, edited, hash_with("table.json", "{}")}) == 3
    finally:
        forget()
