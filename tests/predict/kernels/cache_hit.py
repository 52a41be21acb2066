from mskpp import Chip, Tensor, mmad

# A skinny (decode-time) matmul with a mostly warm L2. The caller must apply CACHE_HIT_RATIO.
CACHE_HIT_RATIO = 0.75
M, N, K = 16, 1024, 1024
TN, TK = 256, 128


def kernel():
    token = Tensor("L1")
    token.load(Tensor("GM", "FP16", [M, K], format="NZ"))
    for _ in range(N // TN):
        acc = Tensor("L0C", "FP32", [M, TN], format="NZ", is_inited=True)
        for k in range(0, K, TK):
            weights, left, right = Tensor("L1"), Tensor("L0A"), Tensor("L0B")
            weights.load(Tensor("GM", "FP16", [TK, TN], format="NZ"))
            left.load(token[:, k : k + TK])
            right.load(weights)
            acc = mmad(left, right, acc)()[0]
        Tensor("GM", "FP32", [M, TN], format="NZ").load(acc)


if __name__ == "__main__":
    with Chip("Ascend910B1") as chip:
        chip.enable_trace()
        chip.enable_metrics()
        chip.set_cache_hit_ratio({"cache_hit_ratio": CACHE_HIT_RATIO})
        kernel()
