"""Decides which runs share a setting, and so may be pooled, and gives each setting a name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from opsweep.problems import plural

SETTING = ["model", "device", "delegate", "num_threads", "with_xnn", "options", "signature", "input_shapes"]
BACKEND = SETTING[1:-2]

Facts = dict[str, Any]  # of a run


def settle(runs: Sequence[Facts], several_models: bool) -> None:
    """Add `model` and `setting`, a name that is unique in the study, and keep only the `options` that tell runs apart.

    The name leaves out the model, the device, the signature and the input shapes where they tell no runs apart, so that
    two studies can be compared.
    """
    _name_models(runs)
    for alike in grouped(runs, [key for key in SETTING if key != "with_xnn"]):
        # A log may not say which kernels ran. The op table of one with the very same messages does.
        shown = {run["with_xnn"] for run in alike if not run["xnnpack_stated"]} - {None}
        for run in alike:
            if run["with_xnn"] is None and len(shown) == 1:
                run["with_xnn"] = min(shown)
    for alike in grouped(runs, [key for key in SETTING if key != "options"]):
        common = set.intersection(*(set(run["options"]) for run in alike))
        for run in alike:
            run["options"] = "; ".join(sorted(set(run["options"]) - common))
    named = ["model", *_varying(runs, "device")] if several_models else _varying(runs, "model", "device")
    for alike in grouped(runs, ["model"]):
        keys = [*named, *_varying([run for run in alike if not run["unshaped"]], "signature", "input_shapes")]
        for run in alike:
            # A run at a file's own shape of ones always says so, or it would pass for one at the shape usual now.
            words = [run[key] for key in SETTING if key in keys or (key == "input_shapes" and run["unshaped"])]
            run["setting"] = ", ".join(filter(None, [*words, variant_of(run)]))


def variant_of(setting: Any, with_threads: bool = True) -> str:
    """A setting in words, less its model, device, signature and input shapes."""
    has_threads = with_threads and pd.notna(setting["num_threads"])
    threads = plural(int(setting["num_threads"]), "thread") if has_threads else ""
    kernels = "" if pd.isna(setting["with_xnn"]) else "XNNPACK" if setting["with_xnn"] else "builtin"
    backend = " + ".join(filter(None, [setting["delegate"], kernels]))
    return ", ".join(filter(None, [threads, backend, setting["options"]])) or "setting not stated"


def grouped(runs: Iterable[Facts], keys: Sequence[str]) -> list[list[Facts]]:
    groups = defaultdict(list)
    for run in runs:
        groups[str([run[key] for key in keys])].append(run)
    return list(groups.values())


def _varying(runs: Sequence[Facts], *keys: str) -> list[str]:
    return [key for key in keys if len({run[key] for run in runs}) > 1]


def _name_models(runs: Sequence[Facts]) -> None:
    """A model is a path and a size. Runs that state no path are of one model if they have the same ops."""
    graphs = list({run["graph"] for run in runs} - {""})
    tails, first_runs = dict(zip(graphs, shortest_tails(graphs), strict=True)), dict[tuple[str, str], str]()
    for alike in grouped(runs, ["graph"]):
        sizes = ["" if run["model_size_mb"] is None else f"{run['model_size_mb']:g} MB" for run in alike]
        is_ambiguous = len(set(sizes) - {""}) > 1
        for run, size in zip(alike, sizes, strict=True):
            if run["graph"]:
                run["model"] = tails[run["graph"]] + (f" ({size or 'size not stated'})" if is_ambiguous else "")
            else:  # without ops, nothing ties a run to another
                run["model"] = "model of " + first_runs.setdefault((run["ops_digest"] or run["run"], size), run["run"])
    if not graphs and len(first_runs) == 1:
        for run in runs:
            run["model"] = ""


def shortest_tails(graphs: Sequence[str]) -> list[str]:
    """Each path's last part, and more of it where two would clash. The paths may be another system's."""
    parts = [PureWindowsPath(graph).as_posix().split("/") for graph in graphs]
    tails = [["/".join(part[-depth:]) for depth in range(1, len(part) + 1)] for part in parts]
    counts = Counter(tail for own in tails for tail in own)
    return [next((tail for tail in own if counts[tail] == 1), graph) for graph, own in zip(graphs, tails, strict=True)]
