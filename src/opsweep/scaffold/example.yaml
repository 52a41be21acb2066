  # Runs anywhere: a blocked matrix product on this machine's CPU, which follows an Ascend sweep's launch protocol.
  cpu_matmul:
    kind: sweep
    label: CPU example, not an NPU  # shown wherever this study's numbers are
    warmup: 5                       # launches before each shape
    cycles: 5                       # launches of each tiling
    profile:                        # take the runs; they are kept in runs/cpu_matmul/
      command: ["{python}", cpu_sweep/harness.py, "{rank}", "{run_dir}", cpu_sweep/shapes.csv]
      profiler: none                # the harness writes msprof's files itself
      env: {OPENBLAS_NUM_THREADS: "1"}
      devices: [0]                  # one process for each, all at once
      repeats: 3                    # raising this measures only the new ones
      inputs: [cpu_sweep]           # a change to these files starts new runs
