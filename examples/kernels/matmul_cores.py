"""A matmul of any M, K and N on several cube cores, tiled as CATLASS's basic one is.

The output is cut into tiles, which are dealt out to the cores. For each, panels of A and B go to L1, turning from ND
into NZ, and from there to L0 in steps. Both levels are double-buffered. The sums are cast to `dtype` as they leave L0C.
"""

from collections import defaultdict
from itertools import count, product

from opsweep.predict import Core, Tensor, mmad, set_flag, wait_flag

# For each dtype of A and B: its bytes, and the dtypes of the sums and of C.
DTYPES = {
    "FP16": (2, "FP32", "FP16"),
    "BF16": (2, "FP32", "BF16"),
    "FP32": (4, "FP32", "FP32"),
    "INT8": (1, "INT32", "INT32"),
}
PANEL_BYTES, STEPS_PER_PANEL = 512, 4  # along K
BLOCK = 16  # the cube works on whole blocks, so the edges are padded

# A flag says that a buffer is free to be refilled.
L1_FREE, L0_FREE, L0C_FREE = ("PIPE-MTE1", "PIPE-MTE2"), ("PIPE-M", "PIPE-MTE1"), ("PIPE-FIX", "PIPE-M")
FLAGS = [(*L1_FREE, 0), (*L1_FREE, 1), (*L0_FREE, 0), (*L0_FREE, 1), (*L0C_FREE, 0)]


def kernel(
    m: int = 4096,
    k: int = 1024,
    n: int = 6144,
    dtype: str = "FP16",
    cores: int = 20,
    tile_m: int = 128,
    tile_n: int = 256,
    tile_k: int | None = None,
) -> None:
    if dtype not in DTYPES or min(m, k, n, cores, tile_m, tile_n) < 1:
        raise ValueError(f"the sizes should be at least 1, and dtype one of {', '.join(DTYPES)}")
    panels = pieces(k, tile_k or PANEL_BYTES // DTYPES[dtype][0])
    tiles = sorted(product(pieces(m, tile_m), pieces(n, tile_n)), reverse=True)

    # Cores that get tiles of the same sizes take the same time, so one of them can stand for the others.
    cores_by_work = defaultdict(list)
    for core in range(min(cores, len(tiles))):
        cores_by_work[tuple(tiles[core::cores])].append(f"aic{core}")
    for work, (name, *twins) in cores_by_work.items():
        with Core(name, twins):
            multiply(work, panels, dtype)


def multiply(tiles: tuple[tuple[int, int], ...], panels: list[int], dtype: str) -> None:
    _, sum_dtype, c_dtype = DTYPES[dtype]
    most_m, most_n = (padded(max(lengths)) for lengths in zip(*tiles, strict=True))
    most_k = padded(panels[0])
    step_k = padded(most_k // STEPS_PER_PANEL)

    def buffers(memory: str, *size: int) -> list[Tensor]:
        return [Tensor(memory, dtype, list(size), "NZ") for _ in range(2)]

    a_l1, b_l1 = buffers("L1", most_m, most_k), buffers("L1", most_k, most_n)
    a_l0, b_l0 = buffers("L0A", most_m, step_k), buffers("L0B", step_k, most_n)
    l1_turns, l0_turns = count(), count()

    for flag in FLAGS:
        set_flag(*flag)
    for m, n in tiles:
        rows, columns = padded(m), padded(n)
        sums = Tensor("L0C", sum_dtype, [rows, columns], "NZ", is_inited=True)
        wait_flag(*L0C_FREE, 0)
        for k in panels:
            l1 = next(l1_turns) % 2
            wait_flag(*L1_FREE, l1)
            a_l1[l1].load(Tensor("GM", dtype, [m, k], "ND"))
            b_l1[l1].load(Tensor("GM", dtype, [k, n], "ND"))
            for start in range(0, k, step_k):
                l0, depth = next(l0_turns) % 2, min(step_k, padded(k) - start)
                wait_flag(*L0_FREE, l0)
                a_l0[l0].load(a_l1[l1][:rows, start : start + depth])
                b_l0[l0].load(b_l1[l1][start : start + depth, :columns])
                (sums,) = mmad(a_l0[l0][:rows, :depth], b_l0[l0][:depth, :columns], sums)()
                set_flag(*L0_FREE, l0)
            set_flag(*L1_FREE, l1)
        Tensor("GM", c_dtype, [m, n], "ND").load(sums[:m, :n])
        set_flag(*L0C_FREE, 0)
    for flag in FLAGS:
        wait_flag(*flag)


def pieces(length: int, piece: int) -> list[int]:
    return [min(piece, length - start) for start in range(0, length, piece)]


def padded(length: int) -> int:
    return -(-length // BLOCK) * BLOCK
