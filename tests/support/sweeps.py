"""Synthetic sweep runs, written as the harness and msprof would write them."""

from dataclasses import replace
from pathlib import Path

from opsweep.config.study import Study
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import StudyPlan
from opsweep.sweep.analyse import analyse_sweep
from opsweep.sweep.locate import Locator
from opsweep.sweep.merge import merge_runs
from opsweep.sweep.protocol import Protocol

TILING_HEADER = "Op,M,K,N,Transpose A,Transpose B,M0, commTileM,Time(us)"
OP_HEADER = "Device_id,Task ID,Op Name,OP Type,Task Start Time(us),Task Duration(us),Input Shapes,Block Dim"
KERNEL = "MatmulAllReduce"
WARMUP_US = 900


def tiling_text(*shapes):
    """Each shape is (M, Transpose B, its number of tilings)."""
    rows = [
        f"{KERNEL},{m},64,32,0,{flag},128,{2 * tiling + 2}," for m, flag, count in shapes for tiling in range(count)
    ]
    return "\n".join([TILING_HEADER, *rows]) + "\n"


def launches(*shapes, warmup=10, cycles=3):
    """Each shape is a list with a time per tiling, or with a tuple of one time per cycle."""
    rows = []
    for times in shapes:
        rows += [(KERNEL, WARMUP_US)] * warmup
        rows += [(KERNEL, us) for time in times for us in (time if isinstance(time, tuple) else [time] * cycles)]
    return rows


def op_text(devices, first=0):
    """`devices` maps a device to its launches, of which the first is launch number `first`."""
    rows = [
        f'{device},{task},{name},{name},{1760000000000000 + 1003 * task}.250\t,{us},"""8,64;64""",20'
        for device, own in devices.items()
        for task, (name, us) in enumerate(own, first)
    ]
    return "\n".join([OP_HEADER, *rows]) + "\n"


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def prof(run, device, started="20260101120000"):
    return Path(run) / f"PROF_000001_{started}123_{device:08}ABCDEFGH"


def write_capture(run, device, rows, started="20260101120000", exported="20260101120100"):
    folder = prof(run, device, started) / "mindstudio_profiler_output"
    return write(folder / f"op_summary_{exported}.csv", op_text({device: rows}))


def write_tiling(folder, *shapes, stamp="20260101120005"):
    return write(Path(folder) / f"tilingData_{stamp}.csv", tiling_text(*shapes))


def write_run(run, *devices, m=256):
    """A run of one shape. Each device is a list of its tilings' times."""
    write_tiling(run, (m, 0, len(devices[0])))
    for device, times in enumerate(devices):
        write_capture(run, device, launches(times))
    return Path(run)


def analysed(run, **settings):
    return analyse_sweep(Locator(time=settings.get("time", "")).locate(str(run)), Protocol.of(settings))


def merged(*runs, **settings):
    analyses, distinct = [], len({Path(run).name for run in runs}) == len(runs)
    for run in runs:
        analysis = analysed(run, **settings)
        analyses.append(
            Analysis(replace(analysis.outcome, run=Path(run).name if distinct else str(run)), analysis.tables)
        )
    return merge_runs(StudyPlan(Study("s", "sweep", settings)), analyses)
