"""Give each of the host's ops, and through it each task of a device, its framework op, module and line."""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from opsweep.capture.host.nest import Flags, Nest, pick
from opsweep.msprof.database.scan import NULL, Integers
from opsweep.msprof.host.events import HostEvents, Kind, Links

# Other ops only mark a stretch of Python, as ProfilerStep and the user's `record_function` do.
OPERATOR, BACKWARD = r"^\w+::\w+$", r"^autograd::engine::evaluate_function"
LOADER, STEP = r"^enumerate\(Data(?:Loader|Pipe)\)", r"^ProfilerStep#(\d{1,9})$"
SAME_START_NS = 500  # a stamp that has passed through a float is off by up to 250


@dataclass(frozen=True)
class Origins:
    """For some tasks of a device: the row of the `op` that asked for each, when the host had `handed` it to the queue,
    and when and on which `thread` the runtime had `launched` it to its `stream`. What is unknown is NULL."""

    op: Integers
    handed: Integers
    launched: Integers
    thread: Integers
    stream: Integers


class Host:
    """Each array has an entry for each of `ops`. A word is a place in `texts`, and 0 if there is none.

    `call` is the row of the op that the program itself called, such as aten::conv2d, and NULL outside any. A backward
    op has the `module`, that module's `path` and the `source` of its forward op. `paths` is for each of `modules`.
    """

    def __init__(self, events: HostEvents) -> None:
        self._asked, self._launched = events.asked, events.launched
        self.texts = np.array(list(events.words), object)
        self.ops, self.modules, self.frames, self.runtime, self.waits = (
            Nest(events.spans, kind) for kind in (Kind.OP, Kind.MODULE, Kind.FRAME, Kind.RUNTIME, Kind.WAIT)
        )
        self.gc, self.copies = (Nest(events.spans, kind, one_thread=True) for kind in (Kind.GC, Kind.COPY))
        ops = self.ops
        launches = np.zeros(len(ops) + 1, bool)
        launches[ops.at(events.asked.thread, events.asked.time)] = True
        engine, step = self.named(ops, BACKWARD), self.named(ops, STEP)
        node = ops.nearest(engine)
        self.backward: Flags = node != NULL
        self.loading: Flags = ops.nearest(self.named(ops, LOADER)) != NULL
        # A kernel that is launched from Python, as Triton's are, has no operator around it.
        bare = launches[:-1] & ~step & ~np.isin(np.arange(len(ops)), ops.parent)
        self.call = ops.outermost(self.named(ops, f"{OPERATOR}|{LOADER}") | bare)
        self.call = np.where(self.call != NULL, self.call, node)
        self.is_call: Flags = self.call == np.arange(len(ops))
        # A step's stack is of the line that began it, and says nothing of the ops within.
        self.source = pick(ops.source, ops.nearest((ops.source > 0) & ~step), 0)
        frame_source = pick(self.frames.source, self.frames.at(ops.thread, ops.start), 0)
        self.source = np.where(self.source > 0, self.source, frame_source)
        origin = self._forward_ops(events.backward, node)
        paths = self._paths(origin)
        self.paths = np.array([events.words[path] for path in paths], np.int64)
        names = np.array([events.words[path.rpartition("/")[2]] for path in paths], np.int64)
        self.texts = np.array(list(events.words), object)  # now with the paths
        within = self._follow_backward(origin, node)
        self.path, self.module = pick(self.paths, within, 0), pick(names, within, 0)
        self.steps: dict[float, tuple[int, int]] = {
            int(self.texts[ops.name[row]].partition("#")[2]): (int(ops.start[row]), int(ops.end[row]))
            for row in np.flatnonzero(step)
        }
        # Those that run steps or ask for tasks, the main one first.
        askers = (step, launches[:-1] & ~self.backward, launches[:-1])
        self.threads = list(dict.fromkeys(np.concatenate([ops.thread[rows] for rows in askers]).tolist()))

    def named(self, nest: Nest, pattern: str) -> Flags:
        """Which of the spans have a name that matches."""
        search = re.compile(pattern).search
        return np.isin(nest.name, [word for word in np.unique(nest.name).tolist() if search(self.texts[word])])

    def place(self, ops: Integers) -> list[Integers]:
        """For each of these ops, the words for the op that the program called, for its module and for its line."""
        call = pick(self.call, ops)
        name = pick(self.ops.name, np.where(call != NULL, call, ops), 0)
        return [name, pick(self.module, ops, 0), pick(self.source, ops, 0)]

    def origins(self, starts: Integers) -> Origins:
        asked, launched = (_ending_at(links, starts) for links in (self._asked, self._launched))
        op = np.where(asked != NULL, self.ops.at(pick(self._asked.thread, asked), pick(self._asked.time, asked)), NULL)
        thread, began = pick(self._launched.thread, launched), pick(self._launched.time, launched)
        ended = np.maximum(began, pick(self.runtime.end, self.runtime.at(thread, began)))
        handed = pick(self.ops.end, op)
        handed = np.where((handed == NULL) | ((ended != NULL) & (ended < handed)), ended, handed)
        stream = pick(self._asked.to_thread, asked)
        stream[launched != NULL] = self._launched.to_thread[launched[launched != NULL]]
        return Origins(op, handed, np.maximum(ended, handed), thread, stream)

    def _forward_ops(self, links: Links, node: Integers) -> Integers:
        """For each op, or NULL. The engine's node around a backward op also sums its gradients, so all of it goes."""
        of_node = np.full(len(self.ops) + 1, NULL)
        of_node[pick(node, self.ops.at(links.to_thread, links.to_time))] = self.ops.at(links.thread, links.time)
        return pick(of_node[:-1], node)

    def _paths(self, origin: Integers) -> list[str]:
        """A module that the backward pass runs again, to save memory, keeps the place that it had first.

        Its name doesn't tell which that is: each thread numbers a class's modules anew, so the last layer is now the
        first. It is the first of its class within the forward op, as with CheckpointFunction, or else the last before.
        """
        nest, paths = self.modules, [""] * len(self.modules)
        names, parents, starts = self.texts[nest.name].tolist(), nest.parent.tolist(), nest.start.tolist()
        within = self.ops.at(nest.thread, nest.start)
        again, forward = pick(self.backward, within, False), pick(origin, within)
        calls: dict[str, list[int]] = defaultdict(list)
        for row in np.flatnonzero(~again)[np.argsort(nest.start[~again], kind="stable")].tolist():
            paths[row] = names[row] if parents[row] == NULL else f"{paths[parents[row]]}/{names[row]}"
            calls[names[row].rpartition("_")[0]].append(row)
        last, since = NULL, 0
        for row in np.flatnonzero(again & (forward != NULL)).tolist():
            alike, op = calls[names[row].rpartition("_")[0]], forward[row]
            last, since = op, since if op == last else self.ops.start[op]
            place = bisect_left(alike, since, key=starts.__getitem__)
            inner = parents[row] != NULL and again[parents[row]]
            place -= place == len(alike) or not (inner or starts[alike[place]] < self.ops.end[op])
            if place >= 0:
                paths[row], since = paths[alike[place]], starts[alike[place]] + 1
        return paths

    def _follow_backward(self, origin: Integers, node: Integers) -> Integers:
        """Give backward ops their lines, and return for each op the row of the module that it belongs to."""
        within = self.modules.at(self.ops.thread, self.ops.start)
        # What a node runs again, to save memory, has a module and a line of its own.
        again = (pick(self.modules.start, within) > pick(self.ops.start, node)) & (pick(self.paths, within, 0) > 0)
        follows = (origin != NULL) & ~again
        self.source = np.where(follows, self.source[origin], self.source)
        # The rest of the pass, such as reducing gradients, goes to the line that began it by making the first gradient.
        seeds = np.flatnonzero(self.named(self.ops, r"^aten::ones_like$") & ~self.backward)
        seeds, rest = seeds[np.argsort(self.ops.start[seeds])], self.backward & (self.source == 0)
        seed = np.searchsorted(self.ops.start[seeds], self.ops.start[rest]) - 1
        self.source[rest] = pick(self.source[seeds], seed, 0)
        return np.where(follows, within[origin], within)


def _ending_at(links: Links, starts: Integers) -> Integers:
    """The link that ends where each task starts, or NULL."""
    if not len(links.to_time):
        return np.full(len(starts), NULL)
    order = np.argsort(links.to_time, kind="stable")
    times = links.to_time[order]
    above = np.searchsorted(times, starts).clip(max=len(times) - 1)
    below = (above - 1).clip(min=0)
    nearest = np.where(np.abs(times[below] - starts) < np.abs(times[above] - starts), below, above)
    apart, least = np.abs(times[nearest] - starts), np.full(len(times), SAME_START_NS)
    np.minimum.at(least, nearest, apart)  # a link serves only the task that is nearest to it
    return np.where(apart == least[nearest], order[nearest], NULL)
