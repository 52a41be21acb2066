"""The ways to call a model: which signature, and with inputs of what shapes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from opsweep.problems import InputError
from opsweep.tflite.config import GridPoint, InputShapes
from opsweep.tflite.flags import value_of
from opsweep.tflite.model.graph import Model, Subgraph, Tensor
from opsweep.tflite.profile import Profile, parse_shapes, shapes_text

MAX_ELEMENTS = 2**31 - 1  # TFLite counts a tensor's elements in 32 bits
# What an open dimension is taken to be, by the tensor's rank: the side of an image or of a volume, or else a length.
_GUESSES, _GUESSED_LENGTH, _GUESSED_CHANNELS = {4: 224, 5: 32}, 128, 3

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """`shapes` follow the inputs of the `graph`, whose index is `subgraph`."""

    subgraph: int
    graph: Subgraph
    signature: str
    shapes: tuple[Shape, ...]
    guessed: bool

    @property
    def resized(self) -> dict[int, Shape]:
        """The shapes that differ from the file's, by tensor index."""
        shapes = zip(self.graph.inputs, self.shapes, strict=True)
        return {index: shape for index, shape in shapes if shape != self.graph.tensors[index].shape}


def call_of(model: Model, signature: str = "", chosen: Sequence[Sequence[int] | None] = ()) -> Call:
    """A call of a signature, by default the first. Each input has its `chosen` shape, or else its usual one."""
    if not model.subgraphs:
        raise InputError("has no graph to run", model.path)
    signature = signature or next(iter(model.entries))
    if (subgraph := model.entries.get(signature)) is None:
        raise InputError(f'has no signature "{signature}"', model.path)
    graph = model.subgraphs[subgraph]
    if chosen and len(chosen) != len(graph.inputs):
        raise InputError(f"has {describe_inputs(graph)}, so give one shape for each", model.path)
    inputs = list(zip(graph.input_tensors, chosen or [None] * len(graph.inputs), strict=True))
    shapes = tuple(usual_shape(tensor) if shape is None else tuple(shape) for tensor, shape in inputs)
    guessed = any(shape is None and needs_guess(tensor) for tensor, shape in inputs)
    return Call(subgraph, graph, signature, shapes, guessed)


def graphs_asked(model: Model, signatures: Collection[str]) -> dict[str, Subgraph]:
    """By signature: those of the `signatures` that the model has, or else all that it has."""
    asked = [name for name in model.entries if name in signatures] or model.entries
    return {name: call_of(model, name).graph for name in asked}


def call_at(model: Model, point: GridPoint) -> Call:
    """The call of one setting. Where the study's keys choose nothing, a delegate's own flags may."""
    signature = point.signature or value_of(point.flags, "signature_to_run_for")
    shapes = value_of(point.flags, "input_layer_shape").replace(",", "x").replace(":", " ")
    return call_of(model, signature, point.input_shapes or parse_shapes(shapes))


def with_shapes_of_the_file(profile: Profile, model: Model, is_measured: bool) -> Profile:
    """A run that names no shapes was taken at the file's own, where the tools take an open dimension as 1.

    A CSV alone does not say whether a shape was passed. `is_measured` says that the study took the run itself.
    """
    if profile.input_shapes or profile.inference_time_us is None or not model.subgraphs:
        return profile
    graph = model.subgraphs[profile.tables[0].subgraph if profile.tables else model.entries.get(profile.signature, 0)]
    shapes = shapes_text(tensor.shape for tensor in graph.input_tensors)
    is_open = any(map(needs_guess, graph.input_tensors))
    shaped = replace(profile, input_shapes=shapes, guessed_shapes=is_open)
    if is_measured:
        return replace(shaped, signature=graph.signature, unshaped=is_open)
    note = (
        f"the model's input is open and the log names no shape, so it ran at the file's own, {shapes}. "
        "Pass --input_layer and --input_layer_shape to benchmark_model"
    )
    return replace(shaped, warnings=(*profile.warnings, note)) if is_open else profile


def needs_guess(tensor: Tensor) -> bool:
    """An open batch size is no guess: a latency is that of a batch of one."""
    return -1 in (tensor.open_shape[1:] or tensor.open_shape)


def usual_shape(tensor: Tensor) -> Shape:
    """The file's shape. Converters write 1 for an open dimension, and an image of 1x1 says nothing about a model."""
    rank = len(tensor.shape)
    if not needs_guess(tensor) or len(tensor.open_shape) != rank:
        return tensor.shape
    guesses = [_GUESSES.get(rank, _GUESSED_LENGTH)] * rank
    if rank > 1:
        guesses[0] = 1
    if rank in _GUESSES and tensor.open_shape[1] == -1:
        guesses[-1] = _GUESSED_CHANNELS
    sizes = zip(tensor.shape, tensor.open_shape, guesses, strict=True)
    return tuple(guess if declared == -1 and size <= 1 else size for size, declared, guess in sizes)


def chosen_shapes(graph: Subgraph, given: Sequence[int] | Mapping[str, Sequence[int]]) -> list[list[int] | None]:
    """An entry of `input_shapes` as a shape for each input, or None for one that it leaves alone.

    Raises InputError if it does not fit the graph.
    """
    tensors = graph.input_tensors
    if isinstance(given, Mapping):
        places = {tensor.name: place for place, tensor in enumerate(tensors)}
        places |= {name: place for place, name in enumerate(graph.input_names)}
        if unknown := [name for name in given if name not in places]:
            raise InputError(f'has no input "{unknown[0]}", but {describe_inputs(graph)}')
        shapes = {places[name]: list(shape) for name, shape in given.items()}
    else:
        candidates = [place for place, tensor in enumerate(tensors) if len(tensors) == 1 or needs_guess(tensor)]
        if len(candidates) != 1:
            raise InputError(f"has {describe_inputs(graph)}, so write {{name: shape}} to say which is meant")
        shapes = {candidates[0]: list(given)}
    if not all(fits(shape, tensors[place].open_shape) for place, shape in shapes.items()):
        raise InputError(f"has {describe_inputs(graph)}; only the batch size and each ? can be chosen")
    if any(math.prod(shape) > MAX_ELEMENTS for shape in shapes.values()):
        raise InputError(f"cannot take an input of more than {MAX_ELEMENTS:,} elements")
    return [shapes.get(place) for place in range(len(tensors))]


def fitting_shapes(graph: Subgraph, given: Iterable[InputShapes]) -> list[list[list[int] | None]]:
    """The different entries of `input_shapes` that fit, as `chosen_shapes` gives them, or else one of no shapes."""
    fitting = {}
    for entry in given:
        with suppress(InputError):
            shapes = chosen_shapes(graph, entry)
            fitting[str(shapes)] = shapes
    return list(fitting.values()) or [[]]


def describe_inputs(graph: Subgraph) -> str:
    """Such as `the input image (?x?x?x3)`."""
    listed = ", ".join(
        f"{name} ({shapes_text([[size if size >= 0 else '?' for size in tensor.open_shape]])})"
        for name, tensor in zip(graph.input_names[:10], graph.input_tensors, strict=False)
    )
    more = f" and {len(graph.inputs) - 10:,} more" if len(graph.inputs) > 10 else ""
    return f"the {'inputs' if len(graph.inputs) > 1 else 'input'} {listed}{more}" if listed else "no input"


def fits(shape: Sequence[int], declared: Shape) -> bool:
    batch = len(declared) > 1
    return len(shape) == len(declared) and all(
        fixed in (-1, size) for size, fixed in zip(shape[batch:], declared[batch:], strict=True)
    )
