"""Writes synthetic benchmark_model output. The numbers are made up; the layouts are the tool's."""

from collections import namedtuple

RULE = "=" * 30
CONV, DEPTHWISE = "Convolution (NHWC, F32) IGEMM", "Convolution (NHWC, F32) DWConv"
# The stand-in imports this file at each of its calls, and dataclasses would take longer than all else that it does.
Row = namedtuple("Row", "node_type name average_ms calls", defaults=[1])


def kernel(node_type, position, average_ms=0.1, calls=1):
    return Row(node_type, f"Delegate/{node_type}:{position}", average_ms, calls)


# 3,750 us in all.
ROWS = (
    Row("CONV_2D", "[net/act/Relu;net/stem/BiasAdd;net/stem/Conv2D]:0", 2.0),
    Row("SPLIT", "[net/halves/split, net/halves/split1]:1", 0.25),
    Row("FULLY_CONNECTED", "[net/head/MatMul;net/head/BiasAdd]:2", 1.5),
)


def _line(cells, form):
    if form == "text":
        return (
            "".join(f"\t{cell:>{24 if place == 0 else 9}}" for place, cell in enumerate(cells[:-1])) + f"\t{cells[-1]}"
        )
    name = cells[-1].replace(",", "\t")
    if form == "quoted":
        return ",".join([f'"{cells[0]}"' if "," in cells[0] else cells[0], *cells[1:-1], name])
    return ", ".join([*cells[:-1], name])


def block(rows, form="text", start=False, count=50, footer_us=None, nodes=None, prefix=""):
    """One subgraph's tables and footer. `form` is text, csv or quoted."""
    total_ms = sum(row.average_ms * row.calls for row in rows)
    number = "{:.3f}".format if form == "text" else "{:g}".format
    names = ["node type", *["start"] * start, "first", "avg ms", "%", "cdf%", "mem KB", "times called"]
    header = [f"[{name}]" for name in [*names, "Name"]]
    if form != "text":
        header = [name.replace("avg ms", "avg_ms") for name in [*names, "name"]]
    lines, done_ms = [], 0
    for row in rows:
        share = 100 * row.average_ms * row.calls / total_ms
        times = [*[number(done_ms)] * start, number(row.average_ms * 1.2), number(row.average_ms)]
        done_ms += row.average_ms * row.calls
        shares = [f"{number(share)}%", f"{number(100 * done_ms / total_ms)}%"]
        lines.append(_line([row.node_type, *times, *shares, number(0), str(int(row.calls)), row.name], form))
    mean = total_ms * 1000 if footer_us is None else footer_us
    timings = (
        f"count={count} first=9 curr=9 min=9 max=9 avg={mean:g} std=3" if count > 1 else f"count=1 curr={mean:.0f}"
    )
    nodes = len(rows) if nodes is None else nodes
    return "\n".join(
        [
            *[f"{RULE} Run Order {RULE}", _line(header, form), *lines, ""],
            *[f"{RULE} Top by Computation Time {RULE}", _line(header, form), *lines[:10], ""],
            *[f"Number of nodes executed: {nodes}", f"{RULE} Summary by node type {RULE}"],
            _line(["[Node type]", "[count]", "[avg ms]", "[avg %]", "[cdf %]", "[mem KB]", "[times called]"], form),
            *[_line(["CONV_2D", "1", "2", "50%", "50%", "0", "1"], form), ""],
            f"{prefix}Timings (microseconds): {timings if rows else 'count=0'}",
            *["Memory (bytes): count=0", f"{nodes} nodes observed", "", ""],
        ]
    )


def profile(rows=ROWS, form="text", start=False, info="", **footer):
    """The start-up section and the regular one, as in a CSV or at the end of a log."""
    setup = block([Row("AllocateTensors", "AllocateTensors/0", 7.0)], form, start, count=1)
    return (
        f"{info}Profiling Info for Benchmark Initialization:\n{setup}"
        f"{info}Operator-wise Profiling Info for Regular Benchmark Runs:\n{block(rows, form, start, **footer)}"
    )


def log(rows=None, graph="models/net.tflite", threads=2, mean_us=3800, size_mb=1.5, info="INFO: ", more=(), **table):
    """A whole run. With `rows` it is profiled, and ends with their tables."""
    lines = [
        "STARTING!",
        "Log parameter values verbosely: [0]",
        *[f"Num threads: [{threads}]"] * (threads is not None),
        f"Graph: [{graph}]",
        *["Enable op profiling: [1]"] * (rows is not None),
        *more,
        f"Loaded model {graph}",
        f"The input model file size (MB): {size_mb:g}",
        "Initialized session in 4.2ms.",
        "Running benchmark for at least 1 iterations and at least 0.5 seconds.",
        "count=7 first=9100 curr=8100 min=8000 max=9100 avg=8200 std=40\n",
        "Running benchmark for at least 50 iterations and at least 1 seconds.",
        f"count=50 first=3900 curr=3700 min=3600 max=3900 avg={mean_us:g} std=50 p5=3610 median=3790 p95=3890\n",
        f"Inference timings in us: Init: 4200, First inference: 9100, Warmup (avg): 8200, Inference (avg): {mean_us:g}",
        "Memory footprint delta from the start of the tool (MB): init=2.5 overall=11.25",
        "Overall peak memory footprint (MB) via periodic monitoring: 40.5",
    ]
    return "".join(f"{info}{line}\n" for line in lines) + ("" if rows is None else profile(rows, info=info, **table))
