"""The capture kind."""

from opsweep.capture.config import CaptureSettings
from opsweep.capture.planning import plan
from opsweep.memory.files import MEMORY_FILES
from opsweep.workflow.kind import SAMPLES_FILE, File, Kind, Step

WHERE, OP, PLACE = "run, device", "op_name, input_shapes, input_types", "host_op, module, source"
SPLIT = "compute_us, communication_us, overlap_us, idle_us"

KIND = Kind(
    answers="where a program's time and memory go on the NPU",
    settings=CaptureSettings,
    plan=plan,
    measure=Step("run_profiling_capture", "opsweep.capture.measure:measure_capture"),
    steps=(
        Step("locate_op_summary", "opsweep.msprof.find.run_files:locate_run"),
        Step("summarise_capture", "opsweep.capture.summarise:summarise_run"),
    ),
    merge=Step("merge_captures", "opsweep.capture.merge:merge_captures"),
    files=(
        File(
            "advice.csv",
            "something to try",
            {
                "subject, finding, evidence": "",
                "saving_us, share": "the most that it could save in a run, and that over the span",
                "action, device, runs": "",
                "scope": "`op` or `device`",
                "summary, module, source": "",
            },
            main=True,
        ),
        File(
            "ops.csv",
            "an op: a name with its input shapes and types",
            {
                "op_name, input_shapes": "",
                "calls, time_us, low_us, high_us": "summed over devices; the median over runs, and its 95% interval",
                "share": "",
                "bound": "the pipe that is busy longest",
                "per_call_us, op_type, engine, runs, input_types": "",
                "wall_us": "the time in which any of its tasks ran",
                "tflops, gb_per_s": "empty where the shapes leave doubt",
                "groups": "of overlapping tasks",
                "blocks, input_formats, output_shapes, output_types, output_formats": "",
                "M, K, N, batch": "of a matmul",
                "peak_share": "`tflops` over the chip's peak",
                "framework_op, module, source, modules": "where it takes most time, and in how many modules it runs",
            },
            main=True,
        ),
        File(
            "op_types.csv",
            "run, device, op type and engine",
            {f"{WHERE}, op_type, engine, count, total_us, min_us, mean_us, max_us": ""},
        ),
        File(
            "type_totals.csv",
            "an op type over all runs",
            {"op_type, engine, count, total_us, min_us, max_us, share": ""},
        ),
        File(
            "pipes.csv",
            "op and pipe",
            {"op_name, input_shapes, pipe": "", "busy_us": "per call", "ratio, input_types": ""},
        ),
        File(
            "pipe_totals.csv", "a pipe", {"pipe, busy_us, share": "", "bound_us": "the time of the ops that it bounds"}
        ),
        File("cores.csv", "a core under `msprof op`", {f"{WHERE}, op_name, launch, block, core, engine, time_us": ""}),
        File(
            "devices.csv",
            "run and device",
            {
                f"{WHERE}, {SPLIT}, busy_us, span_us, launches, lags, lag_us, lag_reason": "",
                "repeated_rows": "rows that only launch or repeat a collective",
                "clock_mhz, rated_mhz, peak_tflops": "",
                "memory_gb_per_s": "the bandwidth that large ops reach",
                "skew_us": "start-up skew in the first collective",
                "whole": "false if the run is known to lack launches",
            },
            main=True,
        ),
        File(
            "step_times.csv",
            "run, device and step, from its first launch to its last",
            {
                f"{WHERE}, step, launches, {SPLIT}, span_us": "",
                "preparing_us, step_us": "the idle time before the first launch, and the whole step with it",
            },
        ),
        File(
            "idle_causes.csv",
            "run, device and cause. They add up to the device's `idle_us`",
            {f"{WHERE}, cause, idle_us, share": "", PLACE: "where it costs most"},
        ),
        File(
            "idle_lines.csv", "a cause at a line: each device's 200 largest", {f"{WHERE}, cause, {PLACE}, idle_us": ""}
        ),
        File(
            "gaps.csv",
            "one of a device's 100 longest idle gaps",
            {
                f"{WHERE}, start_us, idle_us, after_op, before_op, offset_us, step": "",
                f"cause, {PLACE}": "of most of it",
            },
        ),
        File(
            "framework_ops.csv",
            "run, device and framework op",
            {f"{WHERE}, name, calls, host_us": "", "device_us": "of the kernels and copies launched inside it"},
        ),
        File(
            "modules.csv",
            "run, device and module",
            {
                f"{WHERE}, module, parent, calls": "",
                "device_us, backward_us, self_us": "forward and backward with its children, and both without them",
                "source, path": "",
            },
        ),
        File(
            "kernel_lines.csv",
            "the launches of an op from one place in the code",
            {f"{WHERE}, {OP}, framework_op, module, source, backward, calls, time_us": ""},
        ),
        File(
            "communication.csv",
            "run, device, and collective or fused op",
            {
                f"{WHERE}, op_name, calls, time_us": "",
                "exposed_us, transit_us": "beside no compute, and moving data",
                "wait_us, exposed_wait_us": "waiting for other ranks, and the part of that beside no compute",
                "reported_wait_us, size_mb": "by the profiler",
                "fused": "",
                "source": "the basis of `wait_us`",
                "longest_us, first_us": "",
            },
        ),
        File(
            "timeline.csv",
            "an event of a typical step",
            {f"{WHERE}, step, lane, name, offset_us, duration_us, {PLACE}": ""},
        ),
        File("trace.json", "the same step, for Perfetto"),
        SAMPLES_FILE,
        *MEMORY_FILES,
        File(
            "allocations.csv",
            "one of a device's 20 largest allocations",
            {
                f"{WHERE}, op_name, size_kb, after_us, held_us": "",
                "at_peak": "whether it was held when most was allocated",
            },
        ),
    ),
    figures=(
        *("timeline", "top_ops", "type_shares", "roofline", "pipe_use", "pipe_time", "core_balance", "device_time"),
        "memory_use",
    ),
    recogniser="opsweep.capture.runs.recognise:recognise",
    timer_step_us=0.02,
)
