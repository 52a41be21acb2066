"""The plot_capture step: a capture study's answer, figures and tables."""

import math
from collections.abc import Mapping
from dataclasses import replace

from opsweep.capture import answer
from opsweep.capture.advice.run import each_row
from opsweep.capture.answer import Frames
from opsweep.capture.config import CaptureSettings
from opsweep.capture.merge import TABLES
from opsweep.capture.plots import NO_DATA
from opsweep.config.study import Study, as_list
from opsweep.memory.plots import show_memory
from opsweep.problems import plural
from opsweep.section import Section
from opsweep.study_page import Page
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


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    frames, settings = {name: read_result(files[name], TEXT) for name in TABLES}, study.typed(CaptureSettings)
    page, said = Page(files, outputs, study.label), Section(NO_LAUNCHES)
    if len(frames["ops"]):
        said = answer.answer_of(frames, as_list(settings.steps))
        if outputs:
            _draw(page, frames, settings)
        _list(page, frames)
        _explain(page, frames)
    show_memory(page)
    section = page.section(said, NO_DATA)
    alone = section.answer.removeprefix(f"{NO_LAUNCHES} ").partition(". ")[0].rstrip(".")  # such as the memory's peak
    return replace(section, headline=section.headline or alone)


def _draw(page: Page, frames: Frames, settings: CaptureSettings) -> None:
    # `opsweep explain` mostly draws nothing, and importing matplotlib would be a quarter of its time.
    from opsweep.capture.plots import overview, timeline, use

    ops, devices = frames["ops"], frames["devices"]
    roofs = use.Roofs(
        devices["peak_tflops"].max(), settings.peaks.gb_per_s or math.nan, devices["memory_gb_per_s"].median()
    )
    page.figure("timeline", timeline.timeline, frames["timeline"], devices["device"].nunique())
    page.figure("top_ops", overview.top_ops, ops)
    page.figure("type_shares", overview.type_shares, frames["type_totals"])
    page.figure("roofline", use.roofline, ops, frames["advice"], roofs)
    page.figure("pipe_use", overview.pipe_use, ops, frames["pipes"])
    page.figure("pipe_time", use.pipe_time, frames["pipe_totals"])
    page.figure("core_balance", use.core_balance, frames["cores"])
    page.figure("device_time", overview.device_time, devices)


def _list(page: Page, frames: Frames) -> None:
    for name, (title, columns) in SHOWN.items():
        frame = frames[name]
        if frame.empty or (name == "step_times" and frame["step"].nunique() == 1):
            continue
        if name == "gaps":
            frame = frame.sort_values("idle_us", ascending=False, kind="stable")
        elif name == "advice":
            places = list(map(answer.where, each_row(frame)))
            frame = frame.assign(where=places, action=frame["action"].str.replace("`", ""))
        shown = frame[columns.split()] if columns else frame
        page.table(title, name, shown, percent=("share", "peak_share"), headings=HEADINGS)


def _explain(page: Page, frames: Frames) -> None:
    if len(frames["advice"]):
        page.notes.append(SAVINGS)
    page.notes.append(OP_TIME)
    if repeats := int(frames["devices"]["repeated_rows"].sum()):
        page.notes.append(REPEATS.format(rows=plural(repeats, "row")))
    if frames["devices"]["run"].nunique() == 1:
        page.notes.append(ONE_RUN)
    page.notes.append(PIPE_NAMES if len(frames["pipes"]) else NO_PIPES)
