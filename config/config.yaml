# The example campaign. It runs on any machine; config/README.md explains the keys.
studies:
  cpu_matmul:
    kind: sweep
    label: CPU example, not an NPU
    warmup: 5
    cycles: 5
    profile:
      command: ["{python}", examples/cpu_sweep/harness.py, "{rank}", "{run_dir}", examples/cpu_sweep/shapes.csv]
      profiler: none  # the harness writes msprof's files itself
      env: {OPENBLAS_NUM_THREADS: "1"}
      devices: [0]
      repeats: 3
      inputs: [examples/cpu_sweep]
