"""Snakemake finds logger plugins by their package's name. This one is `--logger opsweep`.

Every Snakemake imports it at start-up. It must not import opsweep, or a checkout would get the installed library.
"""

from snakemake_logger_plugin_opsweep.handler import LogHandler

__all__ = ["LogHandler"]
