defaults:
  data: demo
  encoders:
    vector: {name: mlp, hidden: 32}
    sequence: cnn
    sequence/text: {name: lstm, hidden: 32, bidirectional: true, summary: mean}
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
  misa: {config: {model: {fusion: misa, default_encoders: {sequence: misa-lstm}}}}
