model:
  encoders:
    photo:
      name: mlp
      hidden: 3
      layers: 2
      dropout: auto
      pool: null
      batch_norm: false
    table:
      name: mlp
      hidden: 3
      layers: 2
      dropout: 0.0
      pool: null
      batch_norm: false
  share_backbones: true
  adapter:
    pool: auto
    align: mean
    anchor: photo
    words: true
  fusion:
    name: concat
  head:
    name: classification
    smoothing: 0.0
    weights: null
    focal: 0.0
  heads: {}
data:
  source: null
  reader: null
  modalities:
  - photo
  - table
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
  split_seed: 0
  valid_fraction: 0.15
  test_fraction: 0.2
  cv_folds: null
  cv_fold: 0
train:
  epochs: 2
  batch_size: 32
  lr: 0.004
  seed: 0
  optimizer: adamw
  weight_decay: 0.01
  schedule: cosine
  warmup: 0.03
  clip: 1.0
  accumulate: 1
  average: 1.0
  patience: 12
  monitor: accuracy
  decision: auto
  group_by_length: 32
  drop_modalities: 0.0
  task_weights: {}
  init: null
  freeze: null
  methods: {}
  log: {}
  graphs: false
  device: auto
