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
  adapter:
    pool: auto
    align: mean
    anchor: text
  fusion:
    name: lmf
    rank: 2
    hidden: 4
    dropout: 0.1
  head:
    name: regression
    loss: l1
    bounds: null
data:
  source: data.safetensors
  reader: converted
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
  epochs: 5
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
  group_by_length: 32
  drop_modalities: 0.0
  graphs: true
  device: auto
