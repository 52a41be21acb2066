"""Another tool's steps, run by that tool's own Python: `python step_peers.py TOOL THRESHOLD < series.json`.

Prints the pairs of series and tag at which the tool's level changes by more than the threshold.
"""

import json
import sys
from collections.abc import Iterator
from itertools import pairwise


def asv(values: list[float]) -> Iterator[tuple[int, float]]:
    from asv.step_detect import detect_steps

    for old, new in pairwise(detect_steps(values)):
        yield new[0], new[2] / old[2]


def otava(values: list[float]) -> Iterator[tuple[int, float]]:
    from otava.series import Metric, Series

    series = Series("series", None, list(range(len(values))), {"time": Metric()}, {"time": values}, {})
    for point in series.analyze().change_points["time"]:
        yield int(point.index), point.mean_after() / point.mean_before()


if __name__ == "__main__":
    steps_of, limit = {"asv": asv, "otava": otava}[sys.argv[1]], 1 + float(sys.argv[2])
    found = [(item, *step) for item, values in enumerate(json.load(sys.stdin)) for step in steps_of(values)]
    print(json.dumps([(item, tag) for item, tag, ratio in found if max(ratio, 1 / ratio) > limit]))
