"""What the profilers call their files, folders and kernels."""

import os
import re

MEANS = "aicore_intermediate"  # MindSpore's
OP_TABLES = ("kernel_details", "op_summary", "OpBasicInfo", MEANS)
NPU_MEM, MODULE_MEM, RECORD_MEM, OPERATOR_MEM = "npu_mem", "npu_module_mem", "memory_record", "operator_memory"
OTHER_TABLES = (NPU_MEM, MODULE_MEM, RECORD_MEM, OPERATOR_MEM, "PipeUtilization")
DATABASE, MEMORY_DB = "database", "npu_mem.db"
# These only comment on an op table, so they make no capture by themselves.
STATISTIC, STEP_TRACE = "op_statistic", "step_trace_time"
COMMUNICATION, ANALYSIS_DB = "communication.json", "analysis.db"
SOLE_INFO = "profiler_info.json"  # of a process that is no rank
TRACE, MSPROF_TRACE = "trace_view.json", "msprof.json"
COMPANIONS = (STATISTIC, STEP_TRACE, COMMUNICATION, ANALYSIS_DB, SOLE_INFO, TRACE, MSPROF_TRACE)
# These hold no table. Their names say which device or rank a capture is of.
DEVICE, DEVICE_INFO, RANK_INFO = NOTES = "device_N", "info.json.N", "profiler_info_N.json"

TABLES = {table.lower(): table for table in (*OP_TABLES, *OTHER_TABLES, STATISTIC, STEP_TRACE)}
WHOLE_NAMES = {name: name for name in (MEMORY_DB, COMMUNICATION, ANALYSIS_DB, SOLE_INFO, TRACE)}
WHOLE_NAMES["communication_analyzer.db"] = ANALYSIS_DB
TABLE_FILE = re.compile(rf"({'|'.join(TABLES)})(?![a-z])(.*)\.csv", re.IGNORECASE)
MSPROF_DB = re.compile(r"msprof(_\d{14}.*)?\.db")
TORCH_DB = re.compile(r"ascend_(?:pytorch|mindspore)_profiler(?:_(\d+))?\.db")
NUMBERED_NAMES = {
    MSPROF_DB: DATABASE,
    TORCH_DB: DATABASE,
    re.compile(r"msprof(_slice_\d+)?_\d{14}\.json"): MSPROF_TRACE,
    re.compile(r"info\.json\.\d+"): DEVICE_INFO,
    re.compile(r"profiler_info_\d+\.json"): RANK_INFO,
}
MEANS_ENDING = re.compile(r"_(\d+)_detail.*")
SLICE, STAMP = re.compile(r"_slice_(\d+)"), re.compile(r"_(\d{14})\d{0,3}(?!\d)")

CAPTURE_FOLDER = re.compile(r"(OP)?PROF_.*|JOB[0-9A-Z_]*")
STARTED = re.compile(r"(?:PROF_\d{6}|OPPROF)_(\d{14})")
DEVICE_FOLDER = re.compile(r"device_?(\d+)")
RANK = re.compile(r"(?<![a-z])rank[_-]?(\d+)", re.IGNORECASE)
TORCH_ENDING = "_ascend_pt"
TORCH_FOLDER = re.compile(rf"(.+)_\d+_\d{{14,17}}{TORCH_ENDING}")
MERGED, TORCH = OUTPUTS = "mindstudio_profiler_output", "ASCEND_PROFILER_OUTPUT"
INNER_FOLDER = re.compile(rf"{MERGED}|{TORCH}|summary|sqlite|device_\d+")
RAW_FOLDER = re.compile(r"(.*/)?((host|device_\d+)/data|mindstudio_profiler_log|FRAMEWORK)")
MANGLED = re.compile(r"_Z(\d{1,3})")  # a C++ function: the length of its name, the name, and its types


def table_of(name: str) -> str:
    """The table that a file of this name holds, or nothing."""
    if named := TABLE_FILE.fullmatch(name):
        return "" if named[1].lower() == MEANS and not MEANS_ENDING.fullmatch(named[2]) else TABLES[named[1].lower()]
    numbered = (table for form, table in NUMBERED_NAMES.items() if form.fullmatch(name))
    return WHOLE_NAMES.get(name.lower()) or next(numbered, "")


def is_profilers(folder: str) -> bool:
    """Whether msprof or torch_npu gave a folder this name."""
    return bool(CAPTURE_FOLDER.fullmatch(folder)) or folder.endswith(TORCH_ENDING)


def stamp_in(path: str) -> str:
    stamp = STAMP.search(os.path.basename(path))
    return stamp[1] if stamp else ""


def slice_in(path: str) -> int:
    """A first slice may have no number."""
    number = SLICE.search(os.path.basename(path))
    return int(number[1]) if number else 0


def device_in(path: str) -> int | None:
    devices = [DEVICE_FOLDER.fullmatch(part) for part in path.split(os.sep)[-3:-1]]
    return next((int(device[1]) for device in reversed(devices) if device), None)


def rank_in(path: str, run: str = "") -> int | None:
    """The rank in the path's name or, if `run` is given, in the nearest folder between the two."""
    name = os.path.basename(path)
    parts = path.removeprefix(os.path.normpath(run)).split(os.sep) if run else ()
    ranks = (TORCH_DB.fullmatch(name), *map(RANK.search, (name, *reversed(parts))))
    return next((int(rank[1]) for rank in ranks if rank and rank[1]), None)


def folder_name(path: str) -> str:
    """The name of the folder that a file lies in."""
    return os.path.basename(os.path.dirname(path))


def function_of(kernel: str) -> str:
    """A kernel that is launched directly has its C++ symbol for a name."""
    mangled = MANGLED.match(kernel)
    return kernel[mangled.end() :][: int(mangled[1])] if mangled else kernel
