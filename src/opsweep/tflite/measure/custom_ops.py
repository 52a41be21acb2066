"""Names the custom operators that stop a model, and the way forward."""

import re

from opsweep.tflite.model.graph import Model

# The wheel has kernels for these in any mode, and XNNPACK has MediaPipe's.
IN_THE_WHEEL = frozenset({"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify"})
IN_XNNPACK = frozenset({"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"})

_UNRESOLVED = re.compile(r"unresolved custom op|Stub operation invoked|Select TensorFlow op|find op for custom")
_WAYS_FORWARD = {
    r"Flex.*": 'Set "benchmark_model" to a benchmark_model_plus_flex, or convert the model with builtin operators only',
    r"edgetpu-custom-op|ethos-u|NeutronGraph|DISPATCH_OP": 'It is compiled for an accelerator: set "benchmark_model" '
    'and "target" to a device that has it, and pass its delegate under "delegates"',
    r".*": 'Set "benchmark_model" to a build of it that registers them, or convert the model without them',
}


def custom_ops(model: Model) -> list[str]:
    """The model's custom operators, less those that the wheel's builtin kernels have."""
    names = (op.opcode for graph in model.subgraphs for op in graph.operators if op.custom)
    return [name for name in dict.fromkeys(names) if name not in IN_THE_WHEEL]


def blame(model: Model, log: str, xnnpack: bool | None) -> str:
    """What to tell the user, if the log shows that a custom operator was missing."""
    names = custom_ops(model)
    if not (names and _UNRESOLVED.search(log)):
        return ""
    lacking = [name for name in names if name not in IN_XNNPACK]
    if not lacking and xnnpack is False:
        return f'{model.path} has the custom {_listed(names)}, which only XNNPACK can run. Set "xnnpack" to true'
    lacking = lacking or names
    way = next(way for pattern, way in _WAYS_FORWARD.items() if any(re.fullmatch(pattern, name) for name in lacking))
    return f"{model.path} has the custom {_listed(lacking)}, which this runtime lacks. {way}"


def _listed(names: list[str]) -> str:
    return f"{'operators' if len(names) > 1 else 'operator'} {', '.join(names[:10])}"
