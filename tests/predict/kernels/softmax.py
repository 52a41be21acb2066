from mskpp import Chip, Tensor, vcadd, vcmax, vconv, vdiv, vector_dup, vexp, vsub

# Row softmax of a 256x512 FP16 matrix computed in FP32, 16 rows at a time.
# Reductions read a full slice, so that the source tensor keeps its shape.
ROWS, COLS, BAND = 256, 512, 16


def row_statistic(reduction, tile):
    partial = reduction(tile[:, :], Tensor("UB"), 64)()[0]
    per_row = reduction(partial[:, :], Tensor("UB"), COLS // 64)()[0]
    return vector_dup(per_row, Tensor("UB"), [BAND, COLS])()[0]


def kernel():
    logits = Tensor("GM", "FP16", [ROWS, COLS], format="ND")
    result = Tensor("GM", "FP16", [ROWS, COLS], format="ND")
    for r in range(0, ROWS, BAND):
        raw = Tensor("UB")
        raw.load(logits[r : r + BAND])
        wide = vconv(raw, Tensor("UB"), "FP32")()[0]
        shifted = vsub(wide, row_statistic(vcmax, wide), Tensor("UB"))()[0]
        weights = vexp(shifted, Tensor("UB"))()[0]
        shares = vdiv(weights, row_statistic(vcadd, weights), Tensor("UB"))()[0]
        result[r : r + BAND].load(vconv(shares, Tensor("UB"), "FP16")()[0])


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        kernel()
