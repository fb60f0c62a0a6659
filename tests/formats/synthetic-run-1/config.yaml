model:
  encoders:
    text:
      name: cnn
      hidden: 3
      kernel: 3
      layers: 1
      dropout: auto
    audio:
      name: cnn
      hidden: 3
      kernel: 3
      layers: 1
      dropout: auto
  adapter:
    pool: auto
    align: mean
    anchor: text
  fusion:
    name: hoidp
    ranks: 2
    hidden: 6
    dropout: 0.15
    sweeps: 10
    tolerance: 1.0e-06
  head:
    name: classification
    smoothing: 0.0
data:
  source: null
  reader: null
  modalities:
  - text
  - audio
  targets:
  - label
  metrics: null
  aligned: null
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
  group_by_length: 32
  drop_modalities: 0.0
  graphs: true
  device: auto
