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
  tiny_cnn:
    kind: tflite
    model: examples/models/awkward.k3.int8.tflite
    profile: {threads: [2], xnnpack: [true], seconds: 0.05}
