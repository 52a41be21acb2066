"""The plot_capture step: a capture study's answer, figures and tables."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from opsweep import figures
from opsweep.capture import answer
from opsweep.capture.advice.run import each_row
from opsweep.capture.answer import Frames
from opsweep.capture.config import CaptureSettings
from opsweep.capture.merge import TABLES
from opsweep.capture.plots import overview as plots
from opsweep.capture.plots import use as use_plots
from opsweep.capture.plots.timeline import timeline
from opsweep.config.study import Study, as_list
from opsweep.memory.plots import show_memory
from opsweep.problems import plural
from opsweep.section import Picture, Section, Table
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

TEXT = (
    *("run", "device", "op_name", "input_shapes", "input_types", "op_type", "engine", "bound", "pipe", "lag_reason"),
    *("subject", "start_us", "after_op", "before_op", "source", "core", "output_shapes"),
    *("cause", "host_op", "module", "parent", "path", "name", "framework_op", "lane"),
)
# Each table of the page: its title, and the columns shown if not all.
SHOWN = {
    "advice": ("What to optimise", "finding subject saving_us device where evidence action"),
    "idle_causes": ("Why the devices idle", ""),
    "ops": (
        "Ops",
        "op_name input_shapes time_us share calls per_call_us tflops peak_share gb_per_s bound module source low_us "
        "high_us input_types",
    ),
    "modules": ("Modules", "run device module parent device_us backward_us self_us calls source"),
    "framework_ops": ("Framework ops", "run device name device_us host_us calls"),
    "idle_lines": ("Idle time by line of code", ""),
    "type_totals": ("Op types, over all runs and devices", ""),
    "devices": ("Devices", "run device compute_us communication_us overlap_us idle_us busy_us lag_us lag_reason"),
    "step_times": ("Steps", ""),
    "communication": (
        "Communication",
        "op_name run device calls time_us longest_us exposed_us transit_us wait_us size_mb source",
    ),
    "gaps": ("The longest idle gaps", "run device idle_us cause host_op source after_op before_op offset_us step"),
    "pipe_totals": ("Time per pipe", ""),
    "cores": ("Cores", ""),
}
HEADINGS = {"saving_us": "saves up to (\N{MICRO SIGN}s)", "action": "try", "peak_share": "of peak"}
SAVINGS = (
    "A saving is the most that a change could gain in one run, on the device where it gains most. Savings overlap, so "
    "they don't add up."
)
OP_TIME = (
    "An op's time is the sum over its calls on all devices, then the median over runs. Ops on different streams run "
    "at once, so op times can add up to more than the wall time."
)
REPEATS = "AivKernel and AicpuKernel rows that repeat a collective are not counted: {rows} in all."
ONE_RUN = "A single run gives no intervals. Take three or more to see how much the times vary."
PIPE_NAMES = (
    "Pipes: mac multiplies matrices, vec is vector arithmetic, scalar runs control code, mte2 loads from global "
    "memory, mte1 feeds the cube from L1, and mte3 and fixpipe write results. aic_ is a cube core, aiv_ a vector core."
)
NO_PIPES = (
    "These captures have no pipe counters. Take them with --aic-metrics=PipeUtilization to see what bounds an op."
)

NO_LAUNCHES = "No usable run holds kernel launches."


def plot_study(study: Study, tables: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """`tables` has the paths of the merge's tables and `outputs` those of the figures, by their names in the rules.

    Only the figures among `outputs` are drawn.
    """
    frames = {name: read_result(tables[name], TEXT) for name in TABLES}
    settings, ops = study.typed(CaptureSettings), frames["ops"]
    pictures = _pictures(frames, outputs, study.label, settings)
    section = Section(NO_LAUNCHES)
    if len(ops):
        told = answer.answer_of(frames, as_list(settings.steps))
        section = replace(told, pictures=pictures, tables=_tables(frames, tables), notes=(*_notes(frames), *told.notes))
    memory = (tables["memory"], tables["memory_curves"], outputs.get("memory_use", ""), tables["allocations"])
    section = show_memory(section, study.label, *memory)
    alone = section.answer.removeprefix(f"{NO_LAUNCHES} ").partition(". ")[0].rstrip(".")  # such as the memory's peak
    return replace(section, headline=section.headline or alone)


def _pictures(frames: Frames, png: Mapping[str, str], label: str, settings: CaptureSettings) -> tuple[Picture, ...]:
    ops, devices = frames["ops"], frames["devices"]
    peaks = (
        float(devices["peak_tflops"].max()),
        settings.peaks.gb_per_s or math.nan,
        devices["memory_gb_per_s"].median(),
    )
    drawers: dict[str, Callable[[str], Picture | None]] = {
        "timeline": lambda path: timeline(path, label, frames["timeline"], devices["device"].nunique()),
        "top_ops": lambda path: plots.top_ops(path, label, ops),
        "type_shares": lambda path: plots.type_shares(path, label, frames["type_totals"]),
        "roofline": lambda path: use_plots.roofline(path, label, ops, frames["advice"], *peaks),
        "pipe_use": lambda path: plots.pipe_use(path, label, ops, frames["pipes"]),
        "pipe_time": lambda path: use_plots.pipe_time(path, label, frames["pipe_totals"]),
        "core_balance": lambda path: use_plots.core_balance(path, label, frames["cores"]),
        "device_time": lambda path: plots.device_time(path, label, devices),
    }
    pictures = {name: draw(png[name]) for name, draw in drawers.items() if name in png}
    for name in (name for name, picture in pictures.items() if not picture):
        figures.no_data(png[name], "The captures hold no data for this figure")
    return tuple(filter(None, pictures.values()))


def _tables(frames: Frames, files: Mapping[str, str]) -> tuple[Table, ...]:
    tables = []
    for name, (title, columns) in SHOWN.items():
        frame = frames[name]
        if frame.empty or (name == "step_times" and frame["step"].nunique() == 1):
            continue
        frame = frame.sort_values("idle_us", ascending=False, kind="stable") if name == "gaps" else frame
        if name == "advice":
            places = list(map(answer.where, each_row(frame)))
            frame = frame.assign(where=places, action=frame["action"].str.replace("`", ""))
        shown = frame[columns.split() or list(frame.columns)]
        tables.append(tabulate(title, shown, files[name], ("share", "peak_share"), HEADINGS))
    return tuple(tables)


def _notes(frames: Frames) -> tuple[str, ...]:
    repeats = int(frames["devices"]["repeated_rows"].sum())
    notes = {
        SAVINGS: len(frames["advice"]),
        OP_TIME: True,
        REPEATS.format(rows=plural(repeats, "row")): repeats,
        ONE_RUN: frames["devices"]["run"].nunique() == 1,
        PIPE_NAMES if len(frames["pipes"]) else NO_PIPES: True,
    }
    return tuple(note for note, applies in notes.items() if applies)
