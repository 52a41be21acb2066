# Searches the tilings of catccos's MatmulAllReduce on a tenth of a full sweep's launches, and writes a selector.
# Build dynamic_tiling with opsweep_tilings.h, whose first lines say how. Then copy this folder, copy or link the binary
# into it, source CANN's set_env.sh (and whatever your build needs for its libraries), and `opsweep run`.
studies:
  matmul_allreduce:
    kind: sweep
    warmup: 10
    cycles: 3
    profile:
      command:
        - ./dynamic_tiling
        - mmar                      # kernel: mmar, agmm, mmrs, ...
        - 1                         # data type: 1 is fp16, 27 is bf16
        - "{ranks}"
        - "{rank}"
        - "tcp://127.0.0.1:{port}"  # where the ranks meet
        - 1                         # M, N and K: required, but the shapes come from {shapes}
        - 1
        - 1
        - "{start}"
        - "{rows}"
        - "{run_dir}"
        - "{shapes}"                # the shapes of this round
        - "{warmup}"
        - "{cycles}"
        - "{devices}"
      env: {SEARCH_PARAMS: "1", OPSWEEP_TILINGS: "{tilings}"}
      devices: [0, 1]
      repeats: 3
      timeout: 3600
      inputs: [dynamic_tiling]      # a rebuilt binary starts a new search
      search:
        space:
          shapes: test_shapes.csv
          params:                   # catccos's own grid, of 672 tilings
            M0: [128, 256]
            commInterval: [1, 2, 4, 6, 8, 10, 12, 14]
            commTileM,commBlockM: [[2, 2], [4, 4], [8, 8], [16, 16], [32, 32], [64, 64], [128, 128]]
            commNpuSplit,commDataSplit: [[1, 16], [2, 8], [4, 4], [1, 20], [2, 10], [4, 5]]
        budget: 0.1
    select: {}
