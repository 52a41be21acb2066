"""Released names that opsweep itself no longer uses. Programs reach them by their old paths, through `aliases`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from snakemake.logging import logger

from snakemake_logger_plugin_opsweep.progress import ProgressLine


class Progress(ProgressLine):
    def attach(self, record: logging.LogRecord) -> bool:
        """Snakemake makes its handlers anew at start-up, so the terminal's is looked up as records pass."""
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler" and self.watch not in handler.filters:
                handler.filters.insert(0, self.watch)
        return True


@contextmanager
def progress() -> Iterator[None]:
    """Show progress around a call of Snakemake's API. `--logger opsweep` does the same."""
    line = Progress()
    logger.addFilter(line.attach)
    try:
        with line.ticking():
            yield
    finally:
        logger.removeFilter(line.attach)
