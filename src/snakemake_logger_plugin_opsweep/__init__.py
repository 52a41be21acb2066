"""Snakemake finds logger plugins by their package's name. This one is `--logger opsweep`."""

from opsweep.workflow.logger import LogHandler

__all__ = ["LogHandler"]
