"""Names that a release had, and where they are now. This is the only place that knows them.

Dotted names start below `opsweep`. An old import gives the very module or class that the new one does.
"""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Old module: today's. Where the old name is now a package, that package hands out the module's names.
MODULES = {
    "campaign.analysis": "runs.analysis",
    "campaign.codehash": "workflow.codehash",
    "campaign.config": "config.load",
    "campaign.discover": "runs.imported",
    "campaign.files": "runs.files",
    "campaign.job": "workflow.job",
    "campaign.lock": "workflow.lock",
    "campaign.measure": "runs.take",
    "campaign.model": "runs.model",
    "campaign.outcome": "runs.outcome",
    "campaign.paths": "workflow.paths",
    "campaign.plan": "workflow.plan",
    "campaign.processes": "launch.processes",
    "campaign.prune": "workflow.prune",
    "campaign.quality": "runs.quality",
    "campaign.reaper": "launch.reaper",
    "campaign.receipt": "runs.attempts",
    "campaign.resources": "workflow.resources",
    "campaign.schedule": "runs.measured",
    "campaign.store": "runs.store",
    "cli.progress": "retired",
    "compare.reading": "compare.headline",
    "msprof.located": "msprof.run_files",
    "present.figures": "figures",
    "present.section": "section",
    "present.tabulate": "tables.tabulate",
    "tflite.attribute": "tflite.layers.attribute",
    "tflite.console": "tflite.logs.console",
    "tflite.detect": "tflite.logs.detect",
    "tflite.keras": "tflite.layers.keras",
    "tflite.layout": "tflite.logs.layout",
    "tflite.litert": "tflite.measure.litert",
    "tflite.log": "tflite.logs.log",
    "tflite.match": "tflite.layers.match",
    "tflite.measure": "tflite.measure.repeat",
    "tflite.measure_binary": "tflite.measure.with_binary",
    "tflite.measure_litert": "tflite.measure.with_litert",
    "tflite.model": "tflite.model.graph",
    "tflite.op_table": "tflite.logs.op_table",
    "tflite.opcodes": "tflite.model.opcodes",
    "tflite.pairing": "tflite.layers.pairing",
    "tflite.parse": "tflite.logs.parse",
    "tflite.partitions": "tflite.model.partitions",
    "tflite.scopes": "tflite.layers.scopes",
    "tflite.targets": "tflite.measure.targets",
    "tflite.worker": "tflite.measure.worker",
    "tflite.xnnpack": "tflite.layers.xnnpack",
}
# Today's module: {a name that it used to have: "module:name" today}.
NAMES = {
    "capture.merge": {
        "OTHER_WORK": "capture.repeats:OTHER_WORK",
        "SAMPLES": "capture.samples:SAMPLES",
        "TOTAL": "capture.samples:TOTAL",
    },
    "kernel.plots": {"plot_kernel": "kernel.section:plot_kernel"},
    "msprof.locate": {"host_of": "msprof.info:host_of"},
    "msprof.run_files": {"Located": "msprof.run_files:RunFiles"},
    "report.page": {"read_chapters": "report.page:read_reports"},
    "report.summary": {"Chapter": "report.summary:StudyReport", "Finding": "report.summary:StudyProblem"},
    "runs.attempts": {"Receipt": "runs.attempts:FailedAttempts", "check_receipt": "runs.attempts:raise_if_failed"},
    "runs.model": {"as_list": "config.study:as_list"},
    "runs.outcome": {
        "Ledger": "runs.outcome:StudyOutcome",
        "Outcome": "runs.outcome:RunOutcome",
        "ledger_of": "runs.outcome:study_outcome",
    },
    "sweep.tilings": {"shape_columns": "config.shapes:shape_among"},
    "sweep.plots": {"plot_sweep": "sweep.section:plot_sweep"},
    "tflite.merge": {"block_of": "tflite.layers.blocks:block_of"},
    "runs.take": {"Taken": "runs.take:RunDetails"},
}
DISSOLVED_PACKAGES = ("campaign", "present")


class _Importer:
    """A finder and loader for the modules that the tables name. All others are left to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top, _, short = name.partition(".")
        if top != __package__ or not (short in MODULES or short in NAMES or short in DISSOLVED_PACKAGES):
            return None
        real = PathFinder.find_spec(name, path)
        if real and real.origin:
            real.loader_state, real.loader = real.loader, self  # type: ignore[assignment]
            return real
        return ModuleSpec(name, self, is_package=short in DISSOLVED_PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        spec, short = module.__spec__, module.__name__.partition(".")[2]
        if spec and spec.loader_state:
            module.__loader__ = spec.loader = spec.loader_state
            spec.loader_state.exec_module(module)
            vars(module)["__getattr__"] = partial(_former_name, module, short)
        elif short in MODULES:
            sys.modules[module.__name__] = _module(MODULES[short])


def _former_name(module: ModuleType, short: str, name: str) -> Any:
    if name in NAMES.get(short, {}):
        home, _, today = NAMES[short][name].partition(":")
        return getattr(_module(home), today)
    if short in MODULES and not name.startswith("__") and not PathFinder.find_spec(name, module.__path__):
        return getattr(_module(MODULES[short]), name)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


def _module(short: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{short}")


def install() -> None:
    sys.meta_path.insert(0, _Importer())
