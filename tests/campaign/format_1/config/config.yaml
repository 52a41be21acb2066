studies:
  stored:
    kind: sweep
    label: Synthetic test data
    warmup: 1
    cycles: 2
    profile:
      command: [./sweep, "{rank}", "{run_dir}"]
      env: {SEARCH_PARAMS: "1"}
      devices: [0]
      inputs: [sweep]
      tag: first
