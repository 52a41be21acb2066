"""A program that predicts one batch: `python -m opsweep.kernel.worker REQUEST_JSON`.

Each point runs in a process forked for it. So a point cannot see what another did to the script's globals, and one
that hangs, exits or crashes the interpreter takes only itself along.
"""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.kernel import grid
from opsweep.kernel.batch import DOES_NOT_FIT, ERROR, OK, TIMEOUT, Batch, Detail, Request, Row
from opsweep.kernel.imports import ImportLog
from opsweep.kernel.timeline import timeline
from opsweep.launch.processes import describe_exit
from opsweep.predict.chip import Host
from opsweep.predict.errors import ParameterError
from opsweep.predict.outputs import Outcome
from opsweep.predict.script import defines_kernel, explain, run_script
from opsweep.predict.trace import EMPTY_TRACE, write_trace

MAX_MESSAGE = 2000

# A row and, if it is the best so far, its detail and the path of its trace.
Report = tuple[Row, tuple[Detail, Path] | None]


def predict_batch(request: Request, scratch: Path) -> None:
    rows: list[Row] = []
    best: Detail | None = None
    best_trace = scratch / "trace.json"
    best_trace.write_text(EMPTY_TRACE, encoding="utf-8")
    imports = ImportLog(scratch / "imports")
    for number in grid.batches(request.grid)[request.batch]:
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            for row, better in _isolated(request, number, best.row if best else None, Path(folder), imports):
                rows.append(row)
                if better:
                    best = better[0]
                    better[1].replace(best_trace)
    with records.replacing(request.trace_json) as partial:
        shutil.copyfile(best_trace, partial)
    records.save(request.batch_json, Batch(tuple(rows), best, imports.files()))


def _isolated(request: Request, number: int, to_beat: Row | None, folder: Path, imports: ImportLog) -> Iterator[Report]:
    context = multiprocessing.get_context("fork")
    reports, sender = context.Pipe(duplex=False)
    process = context.Process(target=_predict_point, args=(request, number, to_beat, folder, imports, sender))
    process.start()
    sender.close()
    deadline, block = time.monotonic() + request.timeout_s, 1
    try:
        while time.monotonic() < deadline and reports.poll(deadline - time.monotonic()):
            report = reports.recv()
            if report is None:
                return
            if isinstance(report, OSError):
                raise report
            yield report
            block += 1
        message = f'ran for more than {request.timeout_s:g} s; raise "timeout" if it is only slow'
        yield Row(number, block, TIMEOUT, message), None
    except EOFError:
        process.join(1)
        yield Row(number, block, ERROR, f"the script {describe_exit(process.exitcode or 0)}"), None
    finally:
        with suppress(OSError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.kill()
        process.join()
        process.close()
        reports.close()


def _predict_point(
    request: Request, number: int, to_beat: Row | None, folder: Path, imports: ImportLog, sender: Connection
) -> None:
    sys.meta_path.insert(0, imports)
    os.setpgid(0, 0)  # so that what the script starts can be ended with it
    block = 1

    def report(outcome: Outcome) -> None:
        nonlocal block, to_beat
        row, better = _row(number, block, outcome), None
        if row.total_us is not None and (to_beat is None or row.merit < to_beat.merit):
            trace = folder / f"{block}.json"
            try:
                with trace.open("w", encoding="utf-8") as file:
                    write_trace(
                        file, outcome.program, outcome.ends, outcome.prediction.hardware.clock_mhz, trimmed=True
                    )
            except OSError as error:
                sender.send(error)  # a full disk is not the point's fault, and must not be cached as such
                raise
            to_beat, better = row, (Detail(row, outcome.prediction, timeline(outcome)), trace)
        sender.send((row, better))
        block += 1

    script, params = Path(request.script), grid.point(request.grid, number)
    host = Host(Path(request.chips), folder, request.cache_hit_ratio, receive=report)
    try:
        _run(script, request.chip, host, params)
    except BaseException as error:
        print(f"At {params}:\n{traceback.format_exc()}")
        sender.send((Row(number, block, ERROR, explain(error)[:MAX_MESSAGE]), None))
    sys.stdout.flush()
    sender.send(None)


def _run(script: Path, chip: str, host: Host, params: dict[str, Any]) -> None:
    if params or defines_kernel(script):
        try:
            return run_script(script, chip, host, params, write_files=False)
        except ParameterError:
            if params:
                raise
    # There is no kernel(), or it needs arguments that only the script's own main block can give.
    run_script(script, chip, host, write_files=False)


def _row(number: int, block: int, outcome: Outcome) -> Row:
    prediction = outcome.prediction
    if not prediction.instruction_count:
        # It would win the ranking in no time at all.
        return Row(number, block, ERROR, "the Chip block queued no instructions")
    return Row(
        point=number,
        chip_block=block,
        status=OK if prediction.fits else DOES_NOT_FIT,
        message=" | ".join(map(str, prediction.findings))[:MAX_MESSAGE],
        chip=prediction.hardware.name,
        total_us=prediction.total_us,
        bound=prediction.bound.name if prediction.bound else "",
        instruction_count=prediction.instruction_count,
        peak_bytes=prediction.peak_bytes,
    )


if __name__ == "__main__":
    predict_batch(records.load(Request, sys.argv[1]), Path(sys.argv[1]).parent)
