"""The frame around every script."""

import gc
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from opsweep import records
from opsweep.workflow.integrity import distrust
from opsweep.workflow.lock import end_with_launcher


@contextmanager
def job(log: str) -> Iterator[None]:
    """Send printed output and any traceback to the rule's log, and only the cause of a failure to the terminal."""
    gc.freeze()  # the modules are imported, and would be searched for garbage again and again, and at exit
    end_with_launcher()
    with open(log, "w", encoding="utf-8", errors="backslashreplace") as file, redirect_stdout(file):
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            print(f"opsweep: {type(error).__name__}: {error} (details in {log})", file=sys.stderr)
            traceback.print_exc(file=file)
            distrust(log)
            sys.exit(1)


def plotting_job(snakemake: Any, plot_study: Callable[[Any, dict[str, str], dict[str, str]], Any]) -> None:
    """A whole plotting rule: `plot_study` gets the study, the inputs and the outputs, and returns the `Section`."""
    with job(snakemake.log[0]):
        section = plot_study(snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()))
        records.save(snakemake.output.section, section)
