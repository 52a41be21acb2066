$schema: https://json-schema.org/draft/2020-12/schema
description: Profiler captures. docs/capture.md explains the keys.
type: object
additionalProperties: false
$ref: "campaign.schema.yaml#/$defs/runs_or_profile"
properties:
  kind: {const: capture}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  runs: {$ref: "campaign.schema.yaml#/$defs/globs"}
  ready: {$ref: "campaign.schema.yaml#/$defs/text"}
  tag_from: {$ref: "campaign.schema.yaml#/$defs/text"}
  steps:
    description: a step number, a range such as 10-19, or a list of these
    type: [integer, string, array]
    minimum: 0
    pattern: &range '^ *[0-9]{1,12} *(- *[0-9]{1,12} *)?$'
    minItems: 1
    items:
      description: a step number, or a range such as 10-19
      type: [integer, string]
      minimum: 0
      pattern: *range
  peaks:
    type: object
    additionalProperties: false
    properties:
      tflops: {type: number, exclusiveMinimum: 0}
      gb_per_s: {type: number, exclusiveMinimum: 0}
  profile:
    type: object
    additionalProperties: false
    required: [command]
    properties:
      command: {$ref: "campaign.schema.yaml#/$defs/command"}
      profiler: {$ref: "campaign.schema.yaml#/$defs/profiler"}
      msprof_args: {$ref: "campaign.schema.yaml#/$defs/words", default: []}
      env: {$ref: "campaign.schema.yaml#/$defs/env"}
      devices: {$ref: "campaign.schema.yaml#/$defs/devices"}
      repeats: {$ref: "campaign.schema.yaml#/$defs/repeats"}
      timeout: {$ref: "campaign.schema.yaml#/$defs/timeout"}
      inputs: {$ref: "campaign.schema.yaml#/$defs/inputs"}
      tag: {$ref: "campaign.schema.yaml#/$defs/tag"}
      partition: {$ref: "campaign.schema.yaml#/$defs/text"}
      resources: {$ref: "campaign.schema.yaml#/$defs/resources"}
