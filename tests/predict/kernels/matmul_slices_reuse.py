from mskpp import Chip, Tensor, mmad

# Two-level tiling by slicing: 256-deep panels in L1, 64-deep steps in L0.
# The four buffers are declared once and refilled with NO flags (a hazard test on purpose).
M, N, K = 256, 256, 1024
TM, TN, PANEL, STEP = 128, 128, 256, 64


def kernel():
    a = Tensor("GM", "FP16", [M, K], format="NZ")
    b = Tensor("GM", "FP16", [K, N], format="NZ")
    c = Tensor("GM", "FP32", [M, N], format="NZ")
    a_panel, b_panel, a_step, b_step = Tensor("L1"), Tensor("L1"), Tensor("L0A"), Tensor("L0B")
    for m in range(0, M, TM):
        for n in range(0, N, TN):
            acc = Tensor("L0C", "FP32", [TM, TN], format="NZ", is_inited=True)
            for k in range(0, K, PANEL):
                a_panel.load(a[m : m + TM, k : k + PANEL])
                b_panel.load(b[k : k + PANEL, n : n + TN])
                for s in range(0, PANEL, STEP):
                    a_step.load(a_panel[:, s : s + STEP])
                    b_step.load(b_panel[s : s + STEP])
                    acc = mmad(a_step, b_step, acc)()[0]
            c[m : m + TM, n : n + TN].load(acc)


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        kernel()
