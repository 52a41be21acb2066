from mskpp import Chip, Core, Tensor, mmad, set_flag, vadds, vconv, vdiv, vexp, vmuls, wait_flag

# One cube core multiplies; two vector cores each apply SiLU to half of every tile (cross-core flags).
TILES, STEPS = 6, 3
TM, TN, TK = 128, 128, 128
HELPERS = ("aiv0", "aiv1")


def stage(level0):
    near, operand = Tensor("L1"), Tensor(level0)
    near.load(Tensor("GM", "FP16", [TM, TK], format="NZ"))
    operand.load(near)
    return operand


def kernel():
    scalar = Tensor("UB", "FP32", [1], format="ND", is_inited=True)
    scratch = [Tensor("GM", "FP32", [TM, TN], format="ND") for _ in range(TILES)]
    with Core("aic0"):
        for t in range(TILES):
            acc = Tensor("L0C", "FP32", [TM, TN], format="NZ", is_inited=True)
            for _ in range(STEPS):
                acc = mmad(stage("L0A"), stage("L0B"), acc)()[0]
            scratch[t].load(acc)
            for name in HELPERS:
                set_flag("aic0_PIPE-FIX", name + "_PIPE-MTE2", t)
    half = TM // 2
    for h, name in enumerate(HELPERS):
        with Core(name):
            for t in range(TILES):
                wait_flag("aic0_PIPE-FIX", name + "_PIPE-MTE2", t)
                x = Tensor("UB")
                x.load(scratch[t][h * half : (h + 1) * half])
                negated = vmuls(x, scalar, Tensor("UB"))()[0]
                decay = vexp(negated, Tensor("UB"))()[0]
                divisor = vadds(decay, scalar, Tensor("UB"))()[0]
                gated = vdiv(x, divisor, Tensor("UB"))()[0]
                narrow = vconv(gated, Tensor("UB"), "FP16")()[0]
                Tensor("GM", "FP16", [half, TN], format="ND").load(narrow)


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        kernel()
