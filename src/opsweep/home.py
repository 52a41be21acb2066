"""Where the Snakefile, rules and scripts are: inside the installed package, or at the top of a checkout."""

from pathlib import Path


def workflow_folder() -> Path:
    package = Path(__file__).resolve().parent
    packaged = package / "pipeline"
    return packaged if packaged.is_dir() else package.parents[1]


def snakefile() -> str:
    """The path to give to a `module` statement's `snakefile:`."""
    return str(workflow_folder() / "Snakefile")
