from mskpp import Chip, Tensor, mmad

# Weights go straight from GM to L0B and activations through L1, with several repeat counts.
TM, TN, TK = 64, 128, 128
REPEATS = (1, 2, 4, 8, 16, 32, 64, 255)


def kernel():
    activations = Tensor("L1")
    activations.load(Tensor("GM", "FP16", [TM, TK * len(REPEATS)], format="NZ"))
    acc = Tensor("L0C", "FP32", [TM, TN], format="NZ", is_inited=True)
    for i, repeat in enumerate(REPEATS):
        left, right = Tensor("L0A"), Tensor("L0B")
        left.load(activations[:, i * TK : (i + 1) * TK], repeat=repeat)
        right.load(Tensor("GM", "FP16", [TK, TN], format="NZ"), repeat=repeat)
        acc = mmad(left, right, acc)()[0]
    Tensor("GM", "FP32", [TM, TN], format="NZ").load(acc)


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        kernel()
