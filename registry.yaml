defaults:
  data: demo
  encoders:
    vector: {name: mlp, hidden: 32}
    sequence: cnn
    sequence/text: {name: lstm, hidden: 32, bidirectional: true, summary: mean}
    raw_text: embedding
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
