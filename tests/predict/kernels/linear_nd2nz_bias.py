from mskpp import Chip, Tensor, mmad

# Linear layer on row-major data: ND->NZ on the way in, NZ->ND on the way out, bias through BT.
M, N, K = 384, 256, 512
TM, TN, TK = 128, 128, 128


def stage(level0, tile):
    near, operand = Tensor("L1", format="NZ"), Tensor(level0)
    near.load(tile)
    operand.load(near)
    return operand


def kernel():
    x = Tensor("GM", "FP16", [M, K], format="ND")
    w = Tensor("GM", "FP16", [K, N], format="ND")
    bias = Tensor("GM", "FP32", [N], format="ND")
    y = Tensor("GM", "FP32", [M, N], format="ND")
    for m in range(0, M, TM):
        for n in range(0, N, TN):
            bias_near, acc = Tensor("L1"), Tensor("BT")
            bias_near.load(bias[n : n + TN])
            acc.load(bias_near)
            for k in range(0, K, TK):
                acc = mmad(stage("L0A", x[m : m + TM, k : k + TK]), stage("L0B", w[k : k + TK, n : n + TN]), acc)()[0]
            y[m : m + TM, n : n + TN].load(acc)


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        kernel()
