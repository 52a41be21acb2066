"""Attention scores: a cube core computes Q @ K^T in bands of rows, and two vector cores take each band's softmax."""

from opsweep.predict import Core, Tensor, mmad, set_flag, vcadd, vcmax, vconv, vdiv, vector_dup, vexp, vsub, wait_flag

QUERIES, KEYS, DEPTH = 384, 256, 128
BAND = 64
VECTOR_CORES = ("aiv0", "aiv1")


def operand(memory: str, rows: int, columns: int) -> Tensor:
    staged, loaded = Tensor("L1"), Tensor(memory)
    staged.load(Tensor("GM", "FP16", [rows, columns], format="NZ"))
    loaded.load(staged)
    return loaded


def softmax(scores: Tensor) -> Tensor:
    shape = scores.size
    (largest,) = vcmax(scores, Tensor("UB"), KEYS)()
    (shifted,) = vsub(scores, *vector_dup(largest, Tensor("UB"), shape)(), Tensor("UB"))()
    (weights,) = vexp(shifted, Tensor("UB"))()
    (sums,) = vcadd(weights, Tensor("UB"), KEYS)()
    (shares,) = vdiv(weights, *vector_dup(sums, Tensor("UB"), shape)(), Tensor("UB"))()
    return vconv(shares, Tensor("UB"), "FP16")()[0]


def kernel() -> None:
    scores = Tensor("GM", "FP32", [QUERIES, KEYS], format="ND")
    result = Tensor("GM", "FP16", [QUERIES, KEYS], format="ND")
    share = BAND // len(VECTOR_CORES)
    with Core("aic0"):
        keys = operand("L0B", DEPTH, KEYS)

    for top in range(0, QUERIES, BAND):
        with Core("aic0"):
            zero = Tensor("L0C", "FP32", [BAND, KEYS], format="NZ", is_inited=True)
            scores[top : top + BAND].load(*mmad(operand("L0A", BAND, DEPTH), keys, zero)())
            for core in VECTOR_CORES:
                set_flag("aic0_PIPE-FIX", f"{core}_PIPE-MTE2", 0)
        for core, row in zip(VECTOR_CORES, range(top, top + BAND, share), strict=True):
            with Core(core):
                wait_flag("aic0_PIPE-FIX", f"{core}_PIPE-MTE2", 0)
                rows = Tensor("UB")
                rows.load(scores[row : row + share])
                result[row : row + share].load(softmax(rows))
