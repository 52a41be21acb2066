"""Writes small float .tflite models with the wheel's own schema classes, so tests can choose a graph's shape."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def options(name, **fields):
    table = getattr(schema, f"{name}T")()
    vars(table).update(fields)
    return getattr(schema.BuiltinOptions, name), table


class ModelBuilder:
    """Tensors are indices; tensor 0 is the input, and every tensor that nothing reads is an output."""

    def __init__(self, shape, within=None):
        """`within` is the builder of the model that this graph is a subgraph of."""
        self.model, self.graph = within.model if within else schema.ModelT(), schema.SubGraphT()
        if not within:
            self.model.version, self.model.subgraphs = 3, []
            self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs = [self.tensor("input", shape)]

    def tensor(self, name, shape, values=None, dtype="float32"):
        tensor = schema.TensorT()
        tensor.type = getattr(schema.TensorType, (dtype if values is None else values.dtype.name).upper())
        tensor.name, tensor.shape = name, list(shape)
        if values is not None:
            buffer = schema.BufferT()
            buffer.data = np.frombuffer(values.tobytes(), np.uint8)
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(buffer)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def weights(self, shape, name="weights", dtype="float32"):
        random = np.random.default_rng(len(self.graph.tensors))
        return self.tensor(name, shape, random.uniform(-0.1, 0.1, shape).astype(dtype))

    def integers(self, values):
        return self.tensor("integers", np.shape(values), np.array(values, "int32"))

    def shape(self, tensor):
        return self.graph.tensors[tensor].shape

    def op(self, opcode, name, inputs, shape=None, settings=None, dtype="float32"):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, opcode)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(name, shape or self.shape(inputs[0]), dtype=dtype)]
        if settings:
            operator.builtinOptionsType, operator.builtinOptions = settings
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def conv(self, layer, source, channels, size=3, stride=1, relu=False):
        """Without `channels`, it is depthwise."""
        batch, height, width, depth = self.shape(source)
        opcode, table = ("CONV_2D", "Conv2DOptions") if channels else ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions")
        inputs = [source, self.weights([channels or 1, size, size, depth]), self.weights([channels or depth])]
        settings = options(table, strideW=stride, strideH=stride, fusedActivationFunction=int(relu), depthMultiplier=1)
        shape = [batch, -(-height // stride), -(-width // stride), channels or depth]
        return self.op(opcode, f"net/{layer}/{'Conv2D' if channels else 'depthwise'}", inputs, shape, settings)

    def dense(self, layer, source, units):
        rows, depth = self.shape(source)
        inputs = [source, self.weights([units, depth]), self.weights([units])]
        return self.op(
            "FULLY_CONNECTED", f"net/{layer}/MatMul", inputs, [rows, units], options("FullyConnectedOptions")
        )

    def quantise(self, limit=2.0, limits=None):
        """Make it all int8, with activations up to `limit` either way, or up to their `limits` by tensor."""
        biases = {op.inputs[2]: op.inputs[:2] for op in self.graph.operators if len(op.inputs) == 3}
        scales = {}
        for index, tensor in enumerate(self.graph.tensors):
            if tensor.type != schema.TensorType.FLOAT32:
                continue
            buffer, dtype = self.model.buffers[tensor.buffer], "int32" if index in biases else "int8"
            scales[index] = (0.1 if tensor.buffer else (limits or {}).get(index, limit)) / 127
            if index in biases:
                scales[index] = np.prod([scales[source] for source in biases[index]])
            if tensor.buffer:
                buffer.data = np.rint(buffer.data.view("float32") / scales[index]).astype(dtype).view("uint8")
            tensor.type, tensor.quantization = (
                getattr(schema.TensorType, dtype.upper()),
                schema.QuantizationParametersT(),
            )
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scales[index]], [0]
        return self

    def write(self, path):
        for graph in self.model.subgraphs:
            read = {tensor for operator in graph.operators for tensor in operator.inputs}
            graph.outputs = [op.outputs[0] for op in graph.operators if op.outputs[0] not in read]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def tiny(path, is_open=False):
    """One operator on an image, whose sides may be left open."""
    builder = ModelBuilder([1, 1, 1, 3])
    builder.op("ABS", "net/abs/Abs", [0])
    for tensor in builder.graph.tensors if is_open else ():
        tensor.shapeSignature = [-1, -1, -1, 3]
    return builder.write(path)


def with_a_branch(path, heavy=False):
    """A convolution, and then an IF on the sign of the input's sum. Only with `heavy` has its true branch any work."""
    main = ModelBuilder([1, 32, 32, 16])
    image = main.conv("conv", 0, 16)
    total = main.op(
        "SUM", "net/gate/Sum", [0, main.integers([0, 1, 2, 3])], [1, 1, 1, 1], options("ReducerOptions", keepDims=True)
    )
    zero = main.tensor("zero", [1], np.zeros(1, "float32"))
    chosen = main.op("GREATER", "net/gate/Greater", [total, zero], dtype="bool")
    source = image if heavy else total
    branches = [ModelBuilder(main.shape(source), main) for _ in range(2)]
    for branch in branches:
        start = branch.conv("cond/deep", branch.conv("cond/wide", 0, 64), 16) if heavy and branch.index == 1 else 0
        branch.op("ADD", "net/cond/add", [start, start])
    main.op(
        "IF",
        "net/cond/If",
        [chosen, source],
        main.shape(source),
        options("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2),
    )
    return main.write(path)


def with_a_dynamic_output(path):
    """The places at which a convolution is positive. How many they are depends on the input."""
    builder = ModelBuilder([1, 16, 16, 8])
    zero = builder.tensor("zero", [1], np.zeros(1, "float32"))
    positive = builder.op("GREATER", "net/mask/Greater", [builder.conv("conv", 0, 8), zero], dtype="bool")
    places = builder.op("WHERE", "net/places/Where", [positive], [1, 4], dtype="int64")
    builder.graph.tensors[places].shapeSignature = [-1, 4]
    return builder.write(path)
