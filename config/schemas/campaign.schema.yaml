$schema: https://json-schema.org/draft/2020-12/schema
description: A campaign. Each study is checked against the schema of its kind, in this folder.
type: object
additionalProperties: false
required: [studies]
properties:
  strict: {type: boolean}
  tag: {$ref: "#/$defs/tag"}
  studies:
    type: object
    minProperties: 1
    maxProperties: 200
    message: should hold from 1 to 200 studies.
    additionalProperties: {type: object}

# For the kinds' schemas. Where the validator's wording would not help a user, `advice` replaces it for a wrong type
# and `message` for the rest.
$defs:
  text: {type: string, minLength: 1, message: should not be empty.}
  globs: {type: [string, array], minLength: 1, minItems: 1, items: {$ref: "#/$defs/text"}, message: should not be empty.}
  words: {type: array, items: {type: [string, number]}}
  tag: {type: [string, integer], advice: should be text. Put quotes around one such as 9.10.}
  repeats: {type: integer, minimum: 1, maximum: 1000, default: 1}
  timeout: {type: number, exclusiveMinimum: 0, default: 3600}
  inputs: {type: array, items: {$ref: "#/$defs/text"}, default: []}
  resources: {type: object, additionalProperties: {type: [string, integer]}, default: {}}
  runs_or_profile:
    anyOf: [{required: [runs]}, {required: [profile]}]
    message: needs "runs" (where its runs are) or "profile" (how to take them).
  command: {type: array, minItems: 1, items: {type: [string, number]}, message: should name a program.}
  profiler: {enum: [msprof, none], default: msprof}
  env: {type: object, additionalProperties: {type: [string, number]}, default: {}}
  devices:
    type: array
    items: {type: integer, minimum: 0}
    minItems: 1
    maxItems: 64
    uniqueItems: true
    default: [0]
    message: should list from 1 to 64 different devices.
