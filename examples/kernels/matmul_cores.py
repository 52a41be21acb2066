"""A matmul of any M, K and N on several cube cores, tiled as CATLASS's basic one is.

The output is cut into tiles, which are dealt out to the cores. For each, panels of A and B go to L1, turning from ND
into NZ, and from there to L0 in steps. Both levels are double-buffered. The sums are cast to `dtype` as they leave L0C.

The tiles are taken in bands of `swizzle` rows, a column at a time. A taller band reads B less often, which matters once
B no longer stays in L2.
"""

import math
from functools import cache
from itertools import count

from opsweep.predict import Chip, Core, Tensor, mmad, set_flag, wait_flag

# For each dtype of A and B: its bytes, and the dtypes of the sums and of C.
DTYPES = {
    "FP16": (2, "FP32", "FP16"),
    "BF16": (2, "FP32", "BF16"),
    "FP32": (4, "FP32", "FP32"),
    "INT8": (1, "INT32", "INT32"),
}
PANEL_BYTES, STEPS_PER_PANEL = 512, 4  # along K
BLOCK = 16  # the cube works on whole blocks, so the edges are padded
MOST_INSTRUCTIONS = 1_990_000  # a little under the predictor's limit

# A flag says that a buffer is free to be refilled. The chip's unit flag frees L0C block by block, so a tile's store
# overlaps the next tile's work. Here L0C's flag is set twice at the start for that.
L1_FREE, L0_FREE, L0C_FREE = ("PIPE-MTE1", "PIPE-MTE2"), ("PIPE-M", "PIPE-MTE1"), ("PIPE-FIX", "PIPE-M")
FLAGS = [(*L1_FREE, 0), (*L1_FREE, 1), (*L0_FREE, 0), (*L0_FREE, 1), (*L0C_FREE, 0), (*L0C_FREE, 0)]


def kernel(
    m: int = 4096,
    k: int = 1024,
    n: int = 6144,
    dtype: str = "FP16",
    cores: int = 20,
    tile_m: int = 128,
    tile_n: int = 256,
    tile_k: int | None = None,
    swizzle: int = 3,
) -> None:
    if dtype not in DTYPES or min(m, k, n, cores, tile_m, tile_n, swizzle) < 1:
        raise ValueError(f"the sizes should be at least 1, and dtype one of {', '.join(DTYPES)}")
    width, _, c_dtype = DTYPES[dtype]
    rows, depths, columns = pieces(m, tile_m), pieces(k, tile_k or PANEL_BYTES // width), pieces(n, tile_n)

    rows = rows[: rows_to_record(len(rows), depths, len(columns), swizzle, cores)]
    Chip.multiply_by(m / rows[-1].stop)
    m = rows[-1].stop
    a, b, c = Tensor("GM", dtype, [m, k], "ND"), Tensor("GM", dtype, [k, n], "ND"), Tensor("GM", c_dtype, [m, n], "ND")

    # The cache follows slices of the same tensor, so it sees which cores share a panel.
    a_panels = [[a[row, depth] for depth in depths] for row in rows]
    b_panels = [[b[depth, column] for depth in depths] for column in columns]
    tiles = [(a_panels[i], b_panels[j], c[rows[i], columns[j]]) for i, j in order(len(rows), len(columns), swizzle)]
    for core in range(min(cores, len(tiles))):
        with Core(f"aic{core}"):
            multiply(tiles[core::cores], [length(own[0]) for own in (rows, depths, columns)], dtype)


def rows_to_record(rows: int, depths: list[slice], columns: int, swizzle: int, cores: int) -> int:
    """Of a matmul that is too long to record, the first whole bands stand for all, if they keep the cores as busy."""

    def turns_per_row(part: int) -> float:
        return math.ceil(part * columns / cores) / part

    steps = sum(math.ceil(padded(length(depth)) / step_of(length(depths[0]))) for depth in depths)
    most = MOST_INSTRUCTIONS // (columns * (3 + 4 * len(depths) + 5 * steps))
    parts = range(swizzle, most + 1, swizzle) if rows > most else ()
    alike = (part for part in parts if math.isclose(turns_per_row(part), turns_per_row(rows), rel_tol=0.02))
    return max((part for part in alike if part * columns >= cores), default=rows)


def order(rows: int, columns: int, swizzle: int) -> list[tuple[int, int]]:
    """Every other band runs backwards, and so starts with the columns that are freshest in the cache."""
    return [
        (row, column)
        for band, top in enumerate(range(0, rows, swizzle))
        for column in range(columns)[:: -1 if band % 2 else 1]
        for row in range(top, min(top + swizzle, rows))
    ]


def multiply(tiles: list[tuple[list[Tensor], list[Tensor], Tensor]], largest: list[int], dtype: str) -> None:
    most_m, most_k, most_n = map(padded, largest)
    step_k = step_of(most_k)

    def buffers(memory: str, *size: int) -> list[Tensor]:
        return [Tensor(memory, dtype, list(size), "NZ") for _ in range(2)]

    @cache  # cutting a tensor takes the predictor longer than an instruction does
    def corner(buffer: Tensor, top: int, left: int, rows: int, columns: int) -> Tensor:
        return buffer[top : top + rows, left : left + columns]

    a_l1, b_l1 = buffers("L1", most_m, most_k), buffers("L1", most_k, most_n)
    a_l0, b_l0 = buffers("L0A", most_m, step_k), buffers("L0B", step_k, most_n)
    l1_turns, l0_turns = count(), count()

    for flag in FLAGS:
        set_flag(*flag)
    for a_panels, b_panels, c in tiles:
        m, n = c.size
        rows, columns = padded(m), padded(n)
        sums = Tensor("L0C", DTYPES[dtype][1], [rows, columns], "NZ", is_inited=True)
        wait_flag(*L0C_FREE, 0)
        for a, b in zip(a_panels, b_panels, strict=True):
            l1, k = next(l1_turns) % 2, padded(a.size[1])
            wait_flag(*L1_FREE, l1)
            a_l1[l1].load(a)
            b_l1[l1].load(b)
            for start in range(0, k, step_k):
                l0, depth = next(l0_turns) % 2, min(step_k, k - start)
                wait_flag(*L0_FREE, l0)
                a_l0[l0].load(corner(a_l1[l1], 0, start, rows, depth))
                b_l0[l0].load(corner(b_l1[l1], start, 0, depth, columns))
                (sums,) = mmad(corner(a_l0[l0], 0, 0, rows, depth), corner(b_l0[l0], 0, 0, depth, columns), sums)()
                set_flag(*L0_FREE, l0)
            set_flag(*L1_FREE, l1)
        c.load(sums[:m, :n])
        set_flag(*L0C_FREE, 0)
    for flag in FLAGS:
        wait_flag(*flag)


def pieces(size: int, piece: int) -> list[slice]:
    return [slice(start, min(start + piece, size)) for start in range(0, size, piece)]


def length(piece: slice) -> int:
    return piece.stop - piece.start


def step_of(panel: int) -> int:
    return padded(padded(panel) // STEPS_PER_PANEL)


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
