$schema: https://json-schema.org/draft/2020-12/schema
description: The config of the hotloop workflow.
type: object
additionalProperties: false
properties:
  version: {type: integer, minimum: 1, default: 1}
  seed: {type: integer, minimum: 0, maximum: 4294967295, default: 0}
  threads:
    description: Give the number of OpenMP threads, or null for every CPU.
    type: [integer, "null"]
    minimum: 1
    maximum: 4096
    default: null

  suites:
    description: "Give a list of suites, each starting with `- name:`."
    type: array
    minItems: 1
    default:
      - {name: bundled, kernels: [column_moments, ema_filter, layer_norm, wave_2d]}
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: &name
          description: It names a folder, so use letters, digits, `_`, `.` and `-`.
          type: string
          pattern: ^\w[\w.-]{0,63}$
        path: {type: [string, "null"], minLength: 1, default: null}
        preset: {type: string, default: S}
        kernels:
          description: Give a list of kernel names, or null for all.
          type: [array, "null"]
          items: {type: string}
          minItems: 1
          uniqueItems: true
          default: null
        every: {type: integer, minimum: 1, default: 1}
        exclude: {type: array, items: {type: string}, default: []}
        profile: {type: boolean, default: true}
        tune: {type: boolean, default: true}

  generator:
    type: object
    additionalProperties: false
    properties:
      programs: {type: integer, minimum: 0, maximum: 1000000, default: 40}
      first: {type: integer, minimum: 0, maximum: 100000000, default: 0}
      fit: {type: boolean, default: true}
      profile: {type: [string, "null"], minLength: 1, default: null}
      file: {type: [string, "null"], minLength: 1, default: null}
      settings:
        type: object
        additionalProperties: {type: number}
        default: {}

  dataset:
    type: object
    additionalProperties: false
    properties:
      schedules: {type: integer, minimum: 1, maximum: 10000, default: 8}
      searched_share: {type: number, minimum: 0, maximum: 1, default: 0.5}
      fewer_threads_share: {type: number, minimum: 0, maximum: 1, default: 0}
      twice_share: {type: number, minimum: 0, maximum: 1, default: 0}
      vector_bytes: {enum: [16, 32, null], type: [integer, "null"], default: null}
      shard_size: {type: integer, minimum: 1, default: 10}
      kernel_schedules: {type: integer, minimum: 0, maximum: 10000, default: 0}
      sample_timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 120}
      build_timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 120}
      stored: {type: [string, "null"], minLength: 1, default: null}
      searches: {type: array, items: {type: string, minLength: 1}, default: []}
      folders:
        type: array
        default: []
        items:
          type: object
          additionalProperties: false
          required: [name, path]
          properties:
            name: *name
            path: {type: string, minLength: 1}
            symbols: {type: object, additionalProperties: {type: integer}, default: {}}

  measure:
    type: object
    additionalProperties: false
    properties:
      seconds: {type: number, exclusiveMinimum: 0, default: 0.015}
      max_seconds: {type: number, exclusiveMinimum: 0, default: 1}
      min_repeats: {type: integer, minimum: 1, default: 5}
      max_repeats: {type: integer, minimum: 1, default: 1000}
      timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 10}
      memory_mb: {type: integer, minimum: 1, default: 2048}

  model:
    type: object
    additionalProperties: false
    properties:
      architecture: {type: string, default: additive}
      fine_tune: {type: boolean, default: true}
      epochs: {type: integer, minimum: 1, default: 60}
      width: {type: integer, minimum: 1, maximum: 1024, default: 32}
      members: {type: integer, minimum: 1, maximum: 16, default: 1}
      ranking_weight: {type: number, minimum: 0, maximum: 1000, default: 0}
      learning_rate: {type: number, exclusiveMinimum: 0, maximum: 1, default: 0.004}
      dropout: {type: number, minimum: 0, exclusiveMaximum: 1, default: 0.1}
      validation_share: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.15}
      test_share: {type: number, minimum: 0, exclusiveMaximum: 1, default: 0.15}
      without: {type: array, items: {type: string}, default: []}
      programs: {type: [integer, "null"], minimum: 1, default: null}
      machine: {type: [string, "null"], default: null}
      plugins: {type: array, items: {type: string, minLength: 1}, default: []}
      seeds: {type: integer, minimum: 1, maximum: 100, default: 1}
      variants:
        type: array
        default: []
        items:
          type: object
          additionalProperties: false
          required: [name]
          properties:
            name: *name
            architecture: {type: [string, "null"], default: null}
            fine_tune: {type: [boolean, string, "null"], default: null}
            epochs: {type: [integer, "null"], minimum: 1, default: null}
            width: {type: [integer, "null"], minimum: 1, maximum: 1024, default: null}
            members: {type: [integer, "null"], minimum: 1, maximum: 16, default: null}
            ranking_weight: {type: [number, "null"], minimum: 0, maximum: 1000, default: null}
            learning_rate: {type: [number, "null"], exclusiveMinimum: 0, maximum: 1, default: null}
            dropout: {type: [number, "null"], minimum: 0, exclusiveMaximum: 1, default: null}
            without: {type: [array, "null"], items: {type: string}, default: null}
            programs: {type: [integer, "null"], minimum: 1, default: null}
            machine: {type: [string, "null"], default: null}
            seeds: {type: [integer, "null"], minimum: 1, maximum: 100, default: null}

  tune:
    type: object
    additionalProperties: false
    properties:
      mode: {enum: [hybrid, model, measure, random], type: string, default: hybrid}
      model: {enum: [trained, shipped], type: string, default: trained}
      budget: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 20}
      beam_width: {type: [integer, "null"], minimum: 1, default: null}
      depth: {type: [integer, "null"], minimum: 1, default: null}
      cache: {type: boolean, default: false}
      max_candidates: {type: [integer, "null"], minimum: 1, default: null}
      timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 600}

  compare:
    type: object
    additionalProperties: false
    properties:
      peers:
        type: array
        items: {enum: [numba, docc], type: string}
        uniqueItems: true
        default: []
      modes:
        type: array
        items: {enum: [hybrid, model, measure, random], type: string}
        uniqueItems: true
        default: []

  study:
    type: object
    additionalProperties: false
    properties:
      seeds: {type: integer, minimum: 0, maximum: 100, default: 0}
      measure_seconds: &budgets
        type: array
        minItems: 1
        uniqueItems: true
        items: {type: number, exclusiveMinimum: 0, maximum: 1000000}
        default: [15, 60]
      hybrid_seconds: *budgets
      model_seconds: {<<: *budgets, default: [2]}
      stored: {type: array, items: {type: string, pattern: '(^|/)(variants|searches)\.csv$'}, default: []}

  trace:
    type: object
    additionalProperties: false
    properties:
      models:
        type: array
        items: {type: string}
        default: [mlp, cnn, transformer]
      folders:
        type: array
        default: []
        items:
          type: object
          additionalProperties: false
          required: [name, path]
          properties:
            name:
              type: string
              pattern: '^\w[\w.-]*$'
              description: A name has letters, digits, dots and dashes.
            path: {type: string, minLength: 1}
      ranks: {type: integer, minimum: 1, maximum: 64, default: 2}
      steps: {type: integer, minimum: 1, maximum: 10000, default: 3}
      repeats: {type: integer, minimum: 1, maximum: 10000, default: 5}
      synthetic_ranks: {type: integer, minimum: 1, maximum: 65536, default: 16}
      updates: {type: integer, minimum: 1, maximum: 1000000, default: 300}
      bandwidth: {type: number, minimum: 0.000001, maximum: 1000000000, default: 50}
      latency: {type: number, minimum: 0, maximum: 1000000000000, default: 500}
      astra_sim: {type: [string, "null"], minLength: 1, default: null}
      timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 600}

  bench:
    type: object
    additionalProperties: false
    properties:
      models: {type: array, items: {type: string}, default: [mlp]}
      backends: {type: array, items: {type: string}, uniqueItems: true, default: []}
      threads:
        type: array
        items: {type: integer, minimum: 1, maximum: 4096}
        uniqueItems: true
        default: []
      numa_node: {type: [integer, "null"], minimum: 0, default: null}
      seconds: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 2}
      budget: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 20}
      timeout: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 900}
      search_flags: {type: boolean, default: true}
      tuning_spec: {type: [string, "null"], minLength: 1, default: null}
      keep_steps: {type: boolean, default: false}
      profile: {type: boolean, default: false}

  accelerate:
    type: object
    additionalProperties: false
    properties:
      models: {type: array, items: {type: string}, default: [decoder_block]}
      inference: {type: boolean, default: true}
      budget: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 15}
      inductor: {type: boolean, default: false}
      seconds: {type: number, exclusiveMinimum: 0, maximum: 1000000, default: 2}
