"""What one run says about a model, whichever tool took it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Accelerators' compilers leave one custom operator where a delegate would leave its node.
_PARTITION = re.compile(r"delegate|edgetpu-custom-op|ethos-u|NeutronGraph", re.IGNORECASE)
_XNNPACK = re.compile(r"XNNPack|\((NC|ND|NWC|NHWC|NCHW)\b|Invalid (Unary|Binary) Op")

ALLOCATION = "AllocateTensors"  # a row, but no operator
DROPPED_EVENTS = "the profiler's buffer filled up, so it dropped the operators that ran last"


@dataclass(frozen=True)
class Op:
    """A row of a profile: an operator, one kernel of a delegate, or a delegate's whole partition.

    An operator has its output tensors as `name` and, except in the oldest logs, its index as `node`.
    A kernel has only `kernel`, its position in its partition. `calls` above 1 means that the profiler merged several.
    `time_us` is the mean. The wheel also gives `best_us`, the time in the fastest stretch of inferences.
    """

    node_type: str
    name: str
    time_us: float  # per inference
    node: int | None = None
    kernel: int | None = None
    calls: int = 1
    best_us: float | None = None
    of_body: bool = False  # a loop's or a branch's time is that of the operators inside it, not that of its own row

    @property
    def lumped(self) -> bool:
        """Whether this row covers a whole partition, in which case its name lists only what leaves the partition."""
        return self.kernel is None and bool(_PARTITION.search(self.node_type))

    @property
    def on_xnnpack(self) -> bool:
        return bool(_XNNPACK.search(self.node_type))

    @property
    def delegated(self) -> bool:
        """The Flex delegate does not count: it runs TensorFlow's own kernels for operators that TFLite lacks."""
        return (self.lumped and "Flex" not in self.node_type) or self.kernel is not None or self.on_xnnpack


def kernel_name(node_type: str, position: int) -> str:
    return f"Delegate/{node_type}:{position}"


def shapes_text(shapes: Iterable[Iterable[int | str]]) -> str:
    return " ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def parse_shapes(text: str) -> list[tuple[int, ...]]:
    """The reverse of `shapes_text`. Text of another form gives no shapes."""
    shapes = [[] if word == "scalar" else word.split("x") for word in text.split()]
    is_valid = all(size.isdecimal() for shape in shapes for size in shape)
    return [tuple(map(int, shape)) for shape in shapes] if is_valid else []


def mode_mismatch(xnnpack_asked: bool) -> str:
    if xnnpack_asked:
        return 'XNNPACK was asked for, but it ran no operator; if it supports none of them, set "xnnpack" to false'
    return "builtin kernels were asked for, but XNNPACK ran"


@dataclass(frozen=True)
class Table:
    """The ops of one subgraph, in the order they first ran, averaged over `inferences`."""

    subgraph: int
    inferences: int
    ops: tuple[Op, ...]

    @property
    def total_us(self) -> float:
        return sum(op.time_us for op in self.ops)


@dataclass(frozen=True)
class Profile:
    """One run. An empty string or None stands for something that the run does not state.

    `options` holds the other parameters that may change the speed. `failure` says why the run cannot be used.
    `suffix` tells the run from others in the same file or folder, and `file` is where it was read.

    `input_shapes` reads like `1x224x224x3`, or `1x128 1x4` for several inputs in the subgraph's order. `guessed_shapes`
    says that the model leaves more than its batch size open and nobody chose. `missing_ops` says why the tables cover
    only a part of an inference, or why a measured run has none.
    """

    suffix: str = ""
    file: str = ""
    graph: str = ""
    device: str = ""
    delegate: str = ""
    num_threads: int | None = None
    with_xnn: bool | None = None
    options: tuple[str, ...] = ()
    model_size_mb: float | None = None
    memory_footprint_mb: float | None = None
    inference_time_us: float | None = None
    inferences: int | None = None
    profiled: bool | None = None
    tables: tuple[Table, ...] = ()
    warnings: tuple[str, ...] = ()
    failure: str = ""
    init_us: float | None = None
    first_us: float | None = None
    best_us: float | None = None
    median_us: float | None = None
    p95_us: float | None = None
    signature: str = ""
    input_shapes: str = ""
    guessed_shapes: bool = False
    missing_ops: str = ""
    xnnpack_stated: bool = False  # the messages say whether XNNPACK was on, and not only the op table
    unconfirmed_delegates: tuple[str, ...] = ()  # asked for, with no sign of whether they ran
    refusals: tuple[tuple[str, str], ...] = ()  # each delegate that the tool says it lacks, with its words
    ignored_flags: str = ""
    why_idle: str = ""  # why a delegate that was asked for ran no operator
    inputs: str = ""  # "data" or "random"
    busy: bool = False  # the inferences waited for a CPU
    ops_at_best: bool = False  # the ops' times are those of the fastest stretch, as some stored runs have no others
    unshaped: bool = False  # stored without a shape, and so taken with each open dimension at 1
