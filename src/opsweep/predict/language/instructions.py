"""The table of vector instructions: each one's arguments, the dtypes that it takes and what it makes of them."""

from math import prod

from opsweep.predict.language.vector import (
    Binary,
    BinaryConverting,
    Broadcasting,
    Converting,
    Filling,
    Mixed,
    Reducing,
    Selecting,
    Unary,
)
from opsweep.predict.language.vocabulary import DTYPES

FLOATS = ("FP16", "FP32")
SIGNED = ("INT16", "INT32")
UNSIGNED = ("UINT16", "UINT32")
BITS = ("INT16", "UINT16")

WIDENING = {"FP16": ("FP16", "FP32"), "FP32": ("FP32",)}
NARROWING = {"FP32": ("FP16",), "FP16": ("INT8",), "INT16": ("INT8",)}
CONVERSIONS = {
    "FP16": ("FP32", "INT4", "INT8", "UINT8", "INT16", "INT32"),
    "FP32": ("FP16", "BF16", "INT32", "INT64"),
    "INT16": ("FP16", "FP32"),
    **dict.fromkeys(("INT4", "INT8", "UINT8"), ("FP16",)),
    **dict.fromkeys(("BF16", "INT32", "INT64"), ("FP32",)),
}


def _one_block(size: list[int], _: None) -> list[int]:
    if prod(size) != 256:
        raise ValueError(f"vtranspose takes exactly 256 elements, but x is {size}")
    return size


def _doubled(size: list[int], _: None) -> list[int]:
    return [2 * length for length in size]


def _reduced(size: list[int], reduce_num: int) -> list[int]:
    if reduce_num == 0:
        raise ZeroDivisionError("a reduction divides the last dimension by reduce_num, which cannot be 0")
    last = size[-1] // reduce_num
    return size[:-1] if last <= 1 and len(size) > 1 else [*size[:-1], last]


def _broadcast(size: list[int], broadcast_num: int) -> list[int]:
    return [*size[:-1], size[-1] * broadcast_num]


def _filled(_: list[int], fill_shape: tuple[int, ...]) -> list[int]:
    return list(fill_shape)


def _reserved(_: list[int], reserve_num: int) -> list[int]:
    return [reserve_num]


# One input
vabs = Unary("vabs", FLOATS)
vexp = Unary("vexp", FLOATS)
vln = Unary("vln", FLOATS)
vrec = Unary("vrec", FLOATS)
vrsqrt = Unary("vrsqrt", FLOATS)
vsqrt = Unary("vsqrt", FLOATS)
vcmp = Unary("vcmp", FLOATS)
vrelu = Unary("vrelu", (*FLOATS, "INT32"))
vnot = Unary("vnot", BITS)
vcopy = Unary("vcopy", SIGNED + UNSIGNED)
vshl = Unary("vshl", SIGNED + UNSIGNED)
vshr = Unary("vshr", SIGNED + UNSIGNED)
vgather = Unary("vgather", UNSIGNED)
vgatherb = Unary("vgatherb", UNSIGNED)
vtranspose = Unary("vtranspose", DTYPES, shape=_one_block, fixed_cycles=22)

# Two inputs
vadd = Binary("vadd", FLOATS + SIGNED)
vsub = Binary("vsub", FLOATS + SIGNED)
vmul = Binary("vmul", FLOATS + SIGNED)
vmax = Binary("vmax", FLOATS + SIGNED)
vmin = Binary("vmin", FLOATS + SIGNED)
vdiv = Binary("vdiv", FLOATS)
vmadd = Binary("vmadd", FLOATS)
vmaddrelu = Binary("vmaddrelu", FLOATS)
vsel = Binary("vsel", FLOATS)
vcmpv = Binary("vcmpv", FLOATS)
vaddrelu = Binary("vaddrelu", (*FLOATS, "INT16"))
vsubrelu = Binary("vsubrelu", (*FLOATS, "INT16"))
vand = Binary("vand", BITS)
vor = Binary("vor", BITS)
vbitsort = Binary("vbitsort", DTYPES, shape=_doubled, fixed_cycles=16)
vmrgsort = Binary("vmrgsort", FLOATS, y_dtype="UINT64")
vmla = Mixed("vmla", WIDENING)

# An input and a scalar
vadds = Binary("vadds", FLOATS + SIGNED, scalar_y=True)
vmuls = Binary("vmuls", FLOATS + SIGNED, scalar_y=True)
vmaxs = Binary("vmaxs", FLOATS + SIGNED, scalar_y=True)
vmins = Binary("vmins", FLOATS + SIGNED, scalar_y=True)
vlrelu = Binary("vlrelu", FLOATS, scalar_y=True)
vcmpvs = Binary("vcmpvs", FLOATS, scalar_y=True)
vaxpy = Mixed("vaxpy", WIDENING, scalar_y=True)

# Changes of dtype
vaddreluconv = Binary("vaddreluconv", NARROWING, dtype_error=TypeError)
vsubreluconv = Binary("vsubreluconv", NARROWING)
vmulconv = BinaryConverting("vmulconv", {"FP16": ("INT8", "UINT8")})
vconv = Converting("vconv", CONVERSIONS)
vconv_deq = Converting("vconv_deq", {"INT32": ("FP16",), "INT16": ("INT8",)})
vconv_vdeq = Converting("vconv_vdeq", {"INT16": ("INT8",)})

# Changes of shape
vcadd = Reducing("vcadd", FLOATS, shape=_reduced)
vcmax = Reducing("vcmax", FLOATS, shape=_reduced)
vcmin = Reducing("vcmin", FLOATS, shape=_reduced)
vcgadd = Reducing("vcgadd", FLOATS, shape=_reduced)
vcgmax = Reducing("vcgmax", FLOATS, shape=_reduced)
vcpadd = Reducing("vcpadd", FLOATS, shape=_reduced)
vcgmin = Reducing("vcgmin", ("FP16",), shape=_reduced)
vbrcb = Broadcasting("vbrcb", UNSIGNED, shape=_broadcast, charged_on_output=True)
vector_dup = Filling("vector_dup", FLOATS + SIGNED + UNSIGNED, shape=_filled, charged_on_output=True)
vreduce = Selecting("vreduce", UNSIGNED, shape=_reserved, scalar_y=True)
vreducev2 = Selecting("vreducev2", UNSIGNED, shape=_reserved, scalar_y=True)

# On the registers of a VecScope
rv_vadd = Binary("rv_vadd", DTYPES, on_registers=True)
rv_vsub = Binary("rv_vsub", DTYPES, on_registers=True)
rv_vmax = Binary("rv_vmax", DTYPES, on_registers=True)
rv_vmin = Binary("rv_vmin", DTYPES, on_registers=True)
rv_vabsdif = Binary("rv_vabsdif", DTYPES, on_registers=True)
rv_vadds = Binary("rv_vadds", DTYPES, on_registers=True, scalar_y=True)
