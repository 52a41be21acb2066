"""A device's time by framework op, by module and by line of code, and its idle time by cause."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from opsweep.capture.device.idle import Gaps
from opsweep.capture.device.tasks import OP, Tasks
from opsweep.capture.host.calls import STEP, Host
from opsweep.capture.host.causes import NAMES, UNKNOWN, explain
from opsweep.capture.host.nest import Flags, Nest, pick
from opsweep.msprof.database.scan import NULL, Integers

PLACE = ["host_op", "module", "source"]
OP_PLACE = ["framework_op", "module", "source"]
MODULES = ["module", "parent", "calls", "device_us", "backward_us", "self_us", "source", "path"]
UNEXPLAINED: dict[str, Any] = {"cause": NAMES[UNKNOWN], "host_op": "", "module": "", "source": ""}


class Traced:
    """A device whose host was seen: where its tasks came from, and the `pieces` of its gaps.

    `chosen` says that only the steps of these tasks count, and `alone` that the capture saw no other device.
    """

    def __init__(self, host: Host, tasks: Tasks, gaps: Gaps, chosen: bool, alone: bool) -> None:
        self.host, self.tasks, self._chosen, self._alone = host, tasks, chosen, alone
        self.origins = host.origins(tasks.column("start_ns"))
        self.pieces = explain(host, gaps, self.origins, tasks.collective)

    def in_steps(self, nest: Nest) -> Flags:
        """Which spans begin in a step that counts."""
        if not self._chosen:
            return np.ones(len(nest), bool)
        steps = [self.host.steps[step] for step in np.unique(self.tasks.step) if step in self.host.steps]
        start, end = np.array(sorted(steps), np.int64).reshape(-1, 2).T
        return nest.start < pick(end, np.searchsorted(start, nest.start, "right") - 1)

    @cached_property
    def device_ns(self) -> Integers:
        """For each op, the time of the tasks that were asked for within it. As in torch_npu's table, copies count."""
        host, own = self.host, np.zeros(len(self.host.ops) + 1, np.int64)  # the last is for NULL
        np.add.at(own, self.origins.op, self.tasks.duration)
        if self._alone:
            np.add.at(own, host.origins(host.copies.start).op, host.copies.end - host.copies.start)
        return host.ops.inclusive(own[:-1])

    def framework_ops(self) -> pd.DataFrame:
        ops = self.host.ops
        times = {"host_us": (ops.end - ops.start) / 1000, "device_us": self.device_ns / 1000}
        calls = pd.DataFrame({"name": ops.name, "calls": 1, **times})[self.in_steps(ops) & ~self.host.named(ops, STEP)]
        return self._spelt(calls.groupby("name", as_index=False).sum(), ["name"])

    def kernel_lines(self) -> pd.DataFrame:
        tasks, op = self.tasks, self.origins.op
        keys = {"variant": tasks.variant, **dict(zip(OP_PLACE, self.host.place(op), strict=True))}
        keys["backward"] = pick(self.host.backward, op, False)
        launches = pd.DataFrame(keys | {"calls": 1, "time_us": tasks.duration / 1000})[op != NULL]
        sums = launches.groupby(list(keys), as_index=False).sum()
        return self._spelt(sums, OP_PLACE).join(tasks.variants[OP], "variant").drop(columns="variant")

    def modules(self) -> pd.DataFrame:
        """A row for each path, in the order in which they were first called. Times include a module's children.

        A module's line is that of its own costliest tasks, or else of the first op within it.
        """
        host, nest = self.host, self.host.modules
        if not len(nest):
            return pd.DataFrame()
        first_op = host.ops.after(nest.thread, nest.start, host.source > 0)
        source = np.where(pick(host.ops.start, first_op) < nest.end, pick(host.source, first_op, 0), 0)
        calls = pd.DataFrame({"path": host.paths, "source": source, "start": nest.start})
        calls = calls[self.in_steps(nest) & (host.paths > 0)].sort_values("start")
        times: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))  # forward, backward, and its own
        keys = [pick(values, self.origins.op, 0) for values in (host.path, host.backward, host.source)]
        costliest, sums = {}, pd.Series(self.tasks.duration).groupby(keys).sum().sort_values()
        for (word, backward, line), time_ns in zip(sums.index.tolist(), sums.tolist(), strict=True):
            path, costliest[word] = host.texts[word], line
            times[path][2] += time_ns / 1000
            while path:
                times[path][int(backward)] += time_ns / 1000
                path = path.rpartition("/")[0]
        rows = []
        for word, count, line in calls.groupby("path", sort=False)["source"].agg(["size", "first"]).itertuples():
            path = host.texts[word]
            parent, name = f"/{path}".split("/")[-2:]
            rows.append((name, parent, count, *times[path], host.texts[costliest.get(word) or line], path))
        return pd.DataFrame(rows, columns=MODULES)

    def idle_lines(self) -> pd.DataFrame:
        return self._spelt(self._idle().groupby(list(UNEXPLAINED), as_index=False)[["idle_us"]].sum(), PLACE)

    def gap_causes(self, gaps: Integers) -> pd.DataFrame:
        """By gap, for some: the cause that takes most of it, and the op and the line that take most of that."""
        own = self._idle()[np.isin(self.pieces.gap, gaps)]
        top = _heaviest(own, ["gap"], [["cause"], ["source"], ["host_op", "module"]], "idle_us")
        return self._spelt(top.set_index("gap")[list(UNEXPLAINED)], PLACE)

    def _idle(self) -> pd.DataFrame:
        idle_us = (self.pieces.end - self.pieces.begin) / 1000
        return pd.DataFrame(self.pieces._asdict() | {"idle_us": idle_us}, copy=False)

    def _spelt(self, frame: pd.DataFrame, words: list[str]) -> pd.DataFrame:
        """With texts for these columns of words, and for any causes."""
        frame = frame.assign(**{name: self.host.texts[frame[name].to_numpy()] for name in words})
        return frame.assign(cause=np.array(NAMES)[frame["cause"]]) if "cause" in frame else frame


def _heaviest(frame: pd.DataFrame, by: list[str], levels: list[list[str]], weight: str) -> pd.DataFrame:
    """A row for each group `by`: the values of the first level that weigh most, within these of the next, and so on."""
    keys, totals = list(by), []
    for level in levels:
        keys += level
        totals.append(-frame.groupby(keys, sort=False)[weight].transform("sum").to_numpy(float))
    return frame.iloc[np.lexsort(totals[::-1])].drop_duplicates(by)


def idle_causes(lines: pd.DataFrame) -> pd.DataFrame:
    """Each device's causes, the largest first, each with the line and the op at which it costs most."""
    if (lines["cause"] == NAMES[UNKNOWN]).all() and lines["device"].is_unique:
        return lines.assign(share=1.0)
    cause_us, all_us = (lines.groupby(keys)["idle_us"].transform("sum") for keys in (["device", "cause"], ["device"]))
    top = _heaviest(lines, ["device", "cause"], [["source"], ["host_op", "module"]], "idle_us")
    top = top.assign(idle_us=cause_us.round(3), share=(cause_us / all_us).round(4))
    return top.sort_values("idle_us", ascending=False, kind="stable")


def with_places(ops: pd.DataFrame, kernels: pd.DataFrame | None, by: list[str]) -> pd.DataFrame:
    """Add to each op the OP_PLACE where it takes most time, and in how many `modules` it runs."""
    unplaced: dict[str, Any] = {"framework_op": "", "module": "", "source": "", "modules": 0}
    if kernels is None:
        return ops.assign(**unplaced)
    keys = [*by, *OP]
    counts = kernels["module"].replace("", None).groupby([kernels[key] for key in keys]).transform("nunique")
    top = _heaviest(kernels.assign(modules=counts), keys, [["source"], ["module", "framework_op"]], "time_us")
    places = ops[keys].merge(top, "left", keys)[list(unplaced)].fillna(unplaced).astype({"modules": int})
    return pd.concat([ops, places], axis=1)
