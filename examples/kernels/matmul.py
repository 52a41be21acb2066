"""An FP16 matmul on one cube core, double-buffered in L1 and L0, with the tile sizes as parameters."""

from itertools import product

from opsweep.predict import Tensor, mmad, set_flag, wait_flag

M, N, K = 1024, 1024, 1024


def kernel(tile_m: int = 128, tile_n: int = 128, tile_k: int = 128) -> None:
    a = Tensor("GM", "FP16", [M, K], format="NZ")
    b = Tensor("GM", "FP16", [K, N], format="NZ")
    c = Tensor("GM", "FP32", [M, N], format="NZ")
    stages = [[Tensor(memory) for memory in ("L1", "L1", "L0A", "L0B")] for _ in range(2)]

    # A flag says that a stage's buffers are free to be refilled. At first they all are.
    for stage in range(2):
        set_flag("PIPE-MTE1", "PIPE-MTE2", stage)
        set_flag("PIPE-M", "PIPE-MTE1", stage)
    set_flag("PIPE-FIX", "PIPE-M", 0)

    stage = 0
    for m, n in product(range(0, M, tile_m), range(0, N, tile_n)):
        c_tile = c[m : m + tile_m, n : n + tile_n]
        total = Tensor("L0C", "FP32", c_tile.size, format="NZ", is_inited=True)
        wait_flag("PIPE-FIX", "PIPE-M", 0)
        for k in range(0, K, tile_k):
            a_l1, b_l1, a_l0, b_l0 = stages[stage]
            wait_flag("PIPE-MTE1", "PIPE-MTE2", stage)
            a_l1.load(a[m : m + tile_m, k : k + tile_k])
            b_l1.load(b[k : k + tile_k, n : n + tile_n])

            wait_flag("PIPE-M", "PIPE-MTE1", stage)
            a_l0.load(a_l1)
            b_l0.load(b_l1)
            set_flag("PIPE-MTE1", "PIPE-MTE2", stage)

            (total,) = mmad(a_l0, b_l0, total)()
            set_flag("PIPE-M", "PIPE-MTE1", stage)
            stage = 1 - stage
        c_tile.load(total)
        set_flag("PIPE-FIX", "PIPE-M", 0)

    for stage in range(2):
        wait_flag("PIPE-MTE1", "PIPE-MTE2", stage)
        wait_flag("PIPE-M", "PIPE-MTE1", stage)
    wait_flag("PIPE-FIX", "PIPE-M", 0)
