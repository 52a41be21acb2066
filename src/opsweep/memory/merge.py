"""Write the memory results of a study."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from opsweep.records import write_text
from opsweep.runs.analysis import Analysis, stack
from opsweep.tables.write import write_csv, write_parquet

PEAKS = ["device", "event", "peak_kb", "mean_kb", "peak_at_us", "source", "peak_after_us", "growth_kb", "ops_at_peak"]
CURVES = ["device", "source", "event", "after_us", "size_kb"]


def write_memory(analyses: Sequence[Analysis], memory_csv: str, npu_mem_folder: str, curves_parquet: str) -> None:
    """Write memory.csv, npu_mem/<run>.csv, and for `show_memory` the curves of the run with the highest peak."""
    usable = {analysis.outcome.run: analysis for analysis in analyses if not analysis.outcome.excluded}
    peaks = stack(analyses, "memory", PEAKS)[["run", *PEAKS]]
    write_csv(peaks, memory_csv)

    shutil.rmtree(npu_mem_folder, ignore_errors=True)
    Path(npu_mem_folder).mkdir(parents=True)
    for run, analysis in usable.items():
        if len(analysis.tables.get("npu_mem", ())):
            write_text(Path(npu_mem_folder, f"{run.lstrip('/')}.csv"), analysis.tables["npu_mem"]["text"][0].as_py())

    timed = peaks[peaks["peak_at_us"] != ""]
    highest = [usable[timed["run"].iloc[timed["peak_kb"].argmax()]]] if len(timed) else []
    write_parquet(stack(highest, "memory_curves", CURVES), curves_parquet)
