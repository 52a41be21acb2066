# Sweeps the tilings of catccos's MatmulAllReduce under msprof, in place of its tests/dynamic_tiling/run.sh.
# Copy this folder, copy or link the binary that you built into it as dynamic_tiling, source CANN's set_env.sh
# (and whatever your build needs for its libraries), then `opsweep run`.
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
        - 1                         # M, N and K: required, but the shapes come from the file below
        - 1
        - 1
        - "{start}"
        - "{rows}"
        - "{run_dir}"               # rank 0 writes output/tiling/ in here, which opsweep makes for it
        - test_shapes.csv
        - "{warmup}"
        - "{cycles}"
        - "{devices}"
      batches: {file: test_shapes.csv, rows: 10}
      env: {SEARCH_PARAMS: "1"}
      devices: [0, 1]
      repeats: 3
      timeout: 3600
      inputs: [dynamic_tiling]      # a rebuilt binary starts new runs
