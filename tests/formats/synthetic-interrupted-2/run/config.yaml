model:
  encoders:
    text:
      name: cnn
      hidden: 3
      kernel: 3
      layers: 1
      dropout: auto
    audio:
      name: mlp
      hidden: 3
      layers: 2
      dropout: auto
      pool: null
      batch_norm: false
  share_backbones: true
  adapter:
    pool: auto
    align: mean
    anchor: text
    words: true
  fusion:
    name: lmf
    rank: 2
    hidden: 4
    dropout: 0.1
  context: {}
  turns:
    earlier: 32
    later: null
    speakers: true
    residual: true
  head:
    name: regression
    loss: l1
    bounds: null
  heads: {}
data:
  source: data.safetensors
  reader: converted
  modalities:
  - text
  - audio
  targets:
  - label
  metrics: null
  extractors: {}
  transcribe: false
  label_map: {}
  missing_labels: mask
  aligned: null
  duplicates: apart
  outliers: bound
  whole_conversations: true
  split_seed: 0
  valid_fraction: 0.15
  test_fraction: 0.2
  cv_folds: null
  cv_fold: 0
train:
  epochs: 5
  updates: 1000
  batch_size: 8
  lr: 0.03
  seed: 0
  optimizer: adamw
  weight_decay: 0.01
  schedule: cosine
  warmup: 0.03
  clip: 1.0
  accumulate: 1
  average: 1.0
  patience: 12
  monitor: mae
  decision: auto
  group_by_length: 32
  drop_modalities: 0.0
  task_weights: {}
  init: null
  freeze: null
  methods:
    augment:
      crop: 0.2
      warp: 0.0
      shift: 1.0
      scale: 1.0
      jitter: 0.5
      chance: 0.75
      ramp: 0.4
  default_methods: false
  log: {}
  precision: float32
  graphs: true
  device: cpu
