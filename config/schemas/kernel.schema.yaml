$schema: https://json-schema.org/draft/2020-12/schema
description: A kernel script, predicted at each point of a grid. docs/kernel.md explains the keys.
type: object
additionalProperties: false
required: [script]
dependentRequired: {where: [measured]}
message: '"where" picks rows of "measured", which is missing.'
properties:
  kind: {const: kernel}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  script: {$ref: "campaign.schema.yaml#/$defs/text"}
  inputs: {$ref: "campaign.schema.yaml#/$defs/inputs"}
  chip: {$ref: "campaign.schema.yaml#/$defs/text"}
  chips: {$ref: "campaign.schema.yaml#/$defs/text"}
  params:
    type: object
    default: {}
    propertyNames: {type: string}
    additionalProperties:
      type: [array, string, number, boolean]
      minItems: 1
      message: should list at least one value.
  cache_hit_ratio: {type: number, minimum: 0, maximum: 1}
  timeout: {type: number, exclusiveMinimum: 0, maximum: 86400, default: 60}
  measured: {$ref: "campaign.schema.yaml#/$defs/text"}
  calibrate: {type: boolean}
  where:
    type: object
    default: {}
    propertyNames: {type: string}
    additionalProperties:
      type: [array, string, number, boolean]
      minItems: 1
      message: should list at least one value.
