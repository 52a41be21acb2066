$schema: https://json-schema.org/draft/2020-12/schema
description: The times of a study, or of saved samples, over their tags. docs/history.md explains the keys.
type: object
additionalProperties: false
required: [of]
properties:
  kind: {const: history}
  label: {$ref: "campaign.schema.yaml#/$defs/text"}
  of:
    type: [string, array]
    minLength: 1
    minItems: 1
    items: {$ref: "campaign.schema.yaml#/$defs/text"}
    message: should name a study, or give globs of saved samples.
  threshold: {type: number, minimum: 0, maximum: 1, default: 0.03}
  fail_on:
    type: array
    items: {enum: [slower, faster, unconfirmed, removed]}
    uniqueItems: true
    default: []
    message: should list different verdicts.
  start: {type: [string, integer], advice: should be a tag. Put quotes around one that looks like a number.}
  parts: {type: boolean, default: true}
