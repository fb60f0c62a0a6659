defaults:
  data: demo
  baseline: concat
  search:
    train.lr: {low: 5e-4, high: 1e-2, log: true}
    train.weight_decay: {low: 1e-3, high: 0.3, log: true}
  encoders:
    vector: {name: mlp, hidden: 32}
    sequence: cnn
    raw_text: hf
    tokens: embedding
  heads: {regression: regression, classification: classification, multilabel: multilabel}
models:
  concat: {config: {model: {fusion: concat}}}
  df: {config: {model: {fusion: df}}}
  tfn: {config: {model: {fusion: tfn}}}
  lmf: {config: {model: {fusion: lmf}}}
  hoidp: {config: {model: {fusion: hoidp}}}
  efnn: {config: {model: {fusion: efnn, default_encoders: {sequence: identity, vector: identity}}}}
  mfn: {config: {model: {fusion: mfn, default_encoders: {sequence: identity, vector: identity}}}}
  marn: {config: {model: {fusion: marn, default_encoders: {sequence: identity, vector: identity}}}}
  graph-mfn: {config: {model: {fusion: graph-mfn, default_encoders: {sequence: identity, vector: identity}}}}
  ef-lstm: {config: {model: {fusion: ef-lstm, default_encoders: {sequence: identity, vector: identity}}}}
  lf-lstm: {config: {model: {fusion: lf-lstm, default_encoders: {sequence: identity, vector: identity}}}}
  cgru: {config: {model: {fusion: cgru, default_encoders: {sequence: identity, vector: identity}}}}
  mult: {config: {model: {fusion: mult, default_encoders: {sequence: identity, vector: identity}}}}
  mbt: {config: {model: {fusion: mbt, default_encoders: {sequence: identity, vector: identity}}}}
  qmf: {config: {model: {fusion: qmf, default_encoders: {sequence: identity, vector: identity}}}}
  gmu: {config: {model: {fusion: gmu}}}
  mutan: {config: {model: {fusion: mutan}}}
  mfb: {config: {model: {fusion: mfb}}}
  misa: {config: {model: {fusion: misa, default_encoders: {sequence: misa-lstm}}, train: {lr: 1e-3}}}
  lmf-mmsa:
    config:
      model:
        default_encoders:
          sequence: {name: mlp, hidden: 16, layers: 3, dropout: 0.3, pool: mean, batch_norm: true}
          vector: {name: mlp, hidden: 16, layers: 3, dropout: 0.3, batch_norm: true}
          sequence/vision: {hidden: 128}
          vector/vision: {hidden: 128}
          sequence/text: {name: lstm, hidden: 128, project: 64, dropout: 0, summary: final}
        fusion: {name: lmf, rank: 3, hidden: 1, dropout: 0}
      train: &mmsa {batch_size: 64, lr: 1e-3, weight_decay: 0.005, optimizer: adam, schedule: constant, warmup: 0, clip: 0, average: 0, patience: 8, epochs: 100}
  tfn-mmsa:
    config:
      model:
        default_encoders: &tfn-mmsa-encoders
          sequence: {name: mlp, hidden: 32, layers: 3, dropout: 0.3, pool: mean, batch_norm: true}
          vector: {name: mlp, hidden: 32, layers: 3, dropout: 0.3, batch_norm: true}
          sequence/vision: {hidden: 128}
          vector/vision: {hidden: 128}
          sequence/text: {name: lstm, hidden: 128, project: 32, dropout: 0, summary: final}
        fusion: {name: tfn, hidden: 64, dropout: 0.5}
      train: {<<: *mmsa, batch_size: 32, weight_decay: 0}
  mfn-mmsa:
    config:
      model:
        default_encoders: {sequence: identity, vector: identity}
        fusion: {name: mfn, cells: {text: 256, audio: 32, vision: 256}, memory: 400, inner: [32, 64, 256, 32], hidden: 128, dropout: 0.2, input_dropout: 0}
      train: {<<: *mmsa, batch_size: 128, lr: 2e-3, weight_decay: 0}
  mult-mmsa:
    config:
      model:
        default_encoders: {sequence: identity, vector: identity}
        fusion: {name: mult, width: 50, heads: 10, layers: 4, kernel: 5, input_dropout: 0.5, embedding_dropout: 0.2, attention_dropout: 0.2, output_dropout: 0.5, causal: true}
      train: {<<: *mmsa, batch_size: 16, accumulate: 8, lr: 2e-3, weight_decay: 0, clip: 0.8, schedule: plateau}
