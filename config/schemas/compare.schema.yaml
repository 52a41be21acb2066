$schema: https://json-schema.org/draft/2020-12/schema
description: A comparison of two studies, or of saved samples. docs/compare.md explains the keys.
type: object
additionalProperties: false
required: [baseline, candidate]
properties:
  kind: {const: compare}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  baseline: &side
    type: [string, object]
    minLength: 1
    message: should name a study or a .parquet file.
    additionalProperties: false
    required: [study]
    properties:
      study: {$ref: "campaign.schema.yaml#/$defs/text"}
      setting: {type: [string, array], items: {type: string}}
      tag: {type: [string, integer], advice: should be a tag. Put quotes around one that looks like a number.}
  candidate: *side
  threshold: {type: number, minimum: 0, maximum: 1, default: 0.03}
  fail_on:
    type: array
    items: {enum: [slower, faster, same, inconclusive, added, removed]}
    uniqueItems: true
    default: []
    message: should list different verdicts.
