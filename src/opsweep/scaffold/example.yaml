  # Runs anywhere: a blocked matrix product on this machine's CPU, which follows an Ascend sweep's launch protocol.
  cpu_matmul:
    kind: sweep
    label: CPU example, not an NPU  # shown wherever this study's numbers are
    warmup: 1                       # launches before each shape
    cycles: 3                       # launches of each tiling
    profile:                        # take the runs; they are kept in runs/cpu_matmul/
      command: ["{python}", cpu_sweep/harness.py, "{rank}", "{run_dir}", "{tilings}"]
      profiler: none                # the harness writes msprof's files itself
      env: {OPENBLAS_NUM_THREADS: "1"}
      devices: [0]                  # one process for each, all at once
      repeats: 3                    # runs of each shape's finalists
      inputs: [cpu_sweep/harness.py]  # a change to this file starts a new search
      search:                       # measure only the promising part of the space
        space:
          shapes: cpu_sweep/shapes.csv
          params:
            tile_m: [16, 32, 64, 128, 256]
            tile_n: [32, 64, 96, 128, 192, 256]
            tile_k: [32, 64, 128, 256]
        budget: 0.1                 # of a full sweep's launches; raising it extends the search
    select: {compile: true}         # write a rule from shape to tiling as Python and C++, and compile it
