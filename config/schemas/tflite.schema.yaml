$schema: https://json-schema.org/draft/2020-12/schema
description: Profiles of TFLite models. docs/tflite-measuring.md explains the keys.
type: object
additionalProperties: false
$ref: "campaign.schema.yaml#/$defs/runs_or_profile"
properties:
  kind: {const: tflite}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  runs: {$ref: "campaign.schema.yaml#/$defs/globs"}
  ready: {$ref: "campaign.schema.yaml#/$defs/text"}
  tag_from: {$ref: "campaign.schema.yaml#/$defs/text"}
  model:
    type: [string, array]
    minLength: 1
    minItems: 1
    maxItems: 100
    items: {$ref: "campaign.schema.yaml#/$defs/text"}
    message: should name from 1 to 100 .tflite files.
  layers:
    type: [string, array, object]
    minLength: 1
    items: {$ref: "campaign.schema.yaml#/$defs/text"}
    propertyNames: {$ref: "campaign.schema.yaml#/$defs/text"}
    additionalProperties: {$ref: "campaign.schema.yaml#/$defs/text"}
    message: should name a layer list, a list of them, or one under each model's path.
  profile:
    type: object
    additionalProperties: false
    properties:
      threads:
        type: [integer, array]
        minimum: 1
        maximum: 1024
        items: {type: integer, minimum: 1, maximum: 1024}
        minItems: 1
        uniqueItems: true
        default: [1]
        message: should list different thread counts.
      xnnpack:
        type: [boolean, array]
        items: {type: boolean}
        uniqueItems: true
        default: [true, false]
        message: should list true, false or both.
      input_shapes:
        type: array
        maxItems: 1000
        items:
          type: [array, object]
          items: &size {type: integer, minimum: 1}
          propertyNames: {type: string}
          additionalProperties: {type: array, items: *size}
          advice: "should be a shape. The key takes a list of them, as in [[1, 224, 224, 3]] or [{ids: [1, 128]}]."
      signatures:
        type: [string, array]
        minLength: 1
        items: {$ref: "campaign.schema.yaml#/$defs/text"}
        message: should name signatures of the model.
      flags: {type: array, items: {$ref: "campaign.schema.yaml#/$defs/text"}}
      seconds: {type: number, exclusiveMinimum: 0, maximum: 150, default: 1}
      repeats: {$ref: "campaign.schema.yaml#/$defs/repeats"}
      benchmark_model: {$ref: "campaign.schema.yaml#/$defs/text"}
      target:
        type: string
        pattern: '^(adb://[^\s/]*|ssh://([^\s/@-][^\s/@]*@)?([^\s/@:\[-][^\s/@:]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?)$'
        message: should be adb://SERIAL or ssh://[user@]host[:port].
      delegates:
        type: object
        propertyNames: {$ref: "campaign.schema.yaml#/$defs/text"}
        additionalProperties: {$ref: "campaign.schema.yaml#/$defs/words"}
      cooldown: {type: number, minimum: 0, maximum: 3600}
      timeout: {$ref: "campaign.schema.yaml#/$defs/timeout"}
      inputs: {$ref: "campaign.schema.yaml#/$defs/inputs"}
      tag: {$ref: "campaign.schema.yaml#/$defs/tag"}
      partition: {$ref: "campaign.schema.yaml#/$defs/text"}
      resources: {$ref: "campaign.schema.yaml#/$defs/resources"}
