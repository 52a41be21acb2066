# An opsweep campaign. `opsweep run` in its folder writes results/report.html, and does only the new work next time.
# Relative paths start at that folder.
strict: false  # true: exit non-zero, after writing the report, if any run was excluded
studies:
$studies
  # One study of each kind, to copy from. The docs have a page for each, with all its keys.
  #
  # matmul:
  #   kind: sweep                     # which tiling is fastest?
  #   runs: output/msprof/*           # each match is one run
  #   warmup: 10
  #   cycles: 3
  #   kernel: MatmulAllReduce         # count only these launches
  #
  # training:
  #   kind: capture                   # where do a job's time and memory go?
  #   runs: captures/*
  #   ready: DONE                     # a run without this file is still being copied
  #
  # mobilenet:
  #   kind: tflite                    # which layer costs what?
  #   model: models/net.tflite
  #   layers: models/net.keras.json
  #   profile: {threads: [1, 2], xnnpack: [true, false], repeats: 3}
  #
  # gemm:
  #   kind: kernel                    # how fast should this kernel be?
  #   script: kernels/gemm.py
  #   chip: Ascend910B1
  #   params: {tile_m: [64, 128], tile_n: [128, 256]}
  #
  # nightly:
  #   kind: compare                   # did it get slower?
  #   baseline: baselines/matmul.parquet
  #   candidate: matmul
  #   fail_on: [slower]
