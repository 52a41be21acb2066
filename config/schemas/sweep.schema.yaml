$schema: https://json-schema.org/draft/2020-12/schema
description: A tiling sweep. docs/sweep.md explains the keys.
type: object
additionalProperties: false
$ref: "campaign.schema.yaml#/$defs/runs_or_profile"
properties:
  kind: {const: sweep}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  runs: {$ref: "campaign.schema.yaml#/$defs/globs"}
  ready: {$ref: "campaign.schema.yaml#/$defs/text"}
  tag_from: {$ref: "campaign.schema.yaml#/$defs/text"}
  tiling: {$ref: "campaign.schema.yaml#/$defs/globs"}
  warmup: {type: integer, minimum: 0}
  cycles: {type: integer, minimum: 1}
  kernel: {$ref: "campaign.schema.yaml#/$defs/text"}
  call: {type: array, items: {$ref: "campaign.schema.yaml#/$defs/text"}, minItems: 1, message: should list a call's kernels.}
  shape: {type: array, items: {type: string}, minItems: 1, uniqueItems: true, message: should list different columns.}
  ranks: {type: integer, minimum: 1}
  rank_by: {enum: [slowest, mean], default: slowest}
  select:
    type: object
    additionalProperties: false
    advice: "should be a mapping. Write select: {} for the defaults."
    properties:
      max_tilings: {type: integer, minimum: 1}
      against: {$ref: "campaign.schema.yaml#/$defs/text"}
      compile: {type: boolean}
  profile:
    type: object
    additionalProperties: false
    required: [command]
    properties:
      command: {$ref: "campaign.schema.yaml#/$defs/command"}
      setup: {$ref: "campaign.schema.yaml#/$defs/command"}
      batches:
        type: object
        additionalProperties: false
        required: [file, rows]
        properties:
          file: {$ref: "campaign.schema.yaml#/$defs/text"}
          rows: {type: integer, minimum: 1}
      search:
        type: object
        additionalProperties: false
        required: [space]
        properties:
          space:
            type: [string, object]
            minLength: 1
            message: should not be empty.
            additionalProperties: false
            required: [params]
            properties:
              shapes: {$ref: "campaign.schema.yaml#/$defs/text"}
              params:
                type: object
                minProperties: 1
                message: should name at least one parameter.
                additionalProperties:
                  type: array
                  minItems: 1
                  message: should list at least one value.
                  items: {type: [string, number, boolean, array], items: {type: [string, number, boolean]}}
          budget: {type: number, exclusiveMinimum: 0, maximum: 1, default: 0.1, advice: "should be a share such as 0.1."}
          seed: {type: integer, minimum: 0, default: 0}
          guided_rounds: {type: integer, minimum: 1, default: 16}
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
