"""The options of the operators whose speed or shape depends on them, under the names that the model schema gives."""

from opsweep.tflite.model.fields import Fields

Options = tuple[tuple[str, int | str], ...]

ACTIVATION = "fused_activation_function"
_WINDOW = "padding stride_w stride_h"
_DILATION = "dilation_w_factor dilation_h_factor"
# Each table's leading fields, in order. "-" is one that is skipped.
_FIELDS = {
    "CONV_2D": f"{_WINDOW} {ACTIVATION} {_DILATION}",
    "DEPTHWISE_CONV_2D": f"{_WINDOW} depth_multiplier {ACTIVATION} {_DILATION}",
    "TRANSPOSE_CONV": f"{_WINDOW} {ACTIVATION}",
    "CONV_3D CONV_3D_TRANSPOSE": f"padding stride_d stride_w stride_h {ACTIVATION} dilation_d_factor {_DILATION}",
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": f"{_WINDOW} filter_width filter_height {ACTIVATION}",
    "FULLY_CONNECTED": f"{ACTIVATION} - keep_num_dims",
    "BATCH_MATMUL": "adj_x adj_y",
    "ADD SUB MUL DIV L2_NORMALIZATION": ACTIVATION,
    "CONCATENATION": f"axis {ACTIVATION}",
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL": "keep_dims",
    "RESIZE_BILINEAR": "- - align_corners half_pixel_centers",
    "RESIZE_NEAREST_NEIGHBOR": "align_corners half_pixel_centers",
    "STRIDED_SLICE": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "GATHER": "axis batch_dims",
    "PACK": "values_count axis",
    "UNPACK": "num axis",
    "SPLIT SPLIT_V": "num_splits",
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": "block_size",
    "SQUEEZE": "squeeze_dims",
    "GELU": "approximate",
    "IF": "then_subgraph_index else_subgraph_index",
    "WHILE": "cond_subgraph_index body_subgraph_index",
    "CALL_ONCE": "init_subgraph_index",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": f"{ACTIVATION} - - time_major",
    "UNIDIRECTIONAL_SEQUENCE_RNN": f"time_major {ACTIVATION}",
}
FIELDS = {opcode: names.split() for opcodes, names in _FIELDS.items() for opcode in opcodes.split()}
_WORDS = {"padding": ("SAME", "VALID"), ACTIVATION: ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")}
_FLAGS = {
    *("keep_num_dims", "keep_dims", "adj_x", "adj_y"),
    *("align_corners", "half_pixel_centers", "approximate", "time_major"),
}


def read_options(opcode: str, table: Fields | None) -> Options:
    if table is None:
        return ()
    return tuple((name, _value(table, at, name)) for at, name in enumerate(FIELDS.get(opcode, ())) if name != "-")


def _value(table: Fields, field: int, name: str) -> int | str:
    if name in _WORDS:
        return _WORDS[name][table.number(field, "B")]
    if name == "squeeze_dims":
        return ",".join(map(str, table.numbers(field)))
    if name in _FLAGS:
        return table.number(field, "B")
    return table.number(field, default=int(name.startswith("dilation")))
