# The named models, and the defaults that keep the core free of component names.
# Defaults were chosen on validation data only. Published scores are fractions, as zoo's are.

defaults:
  data: demo
  baseline: concat
  simple_baselines: [linear, forest]
  model: blend
  extractors:
    image: hf-image
    video: {name: hf-image, model: microsoft/resnet-18}  # a quarter of the cost for each frame
    sound: hf-sound
    speech: transcript
  encoders:
    vector: {name: mlp, hidden: 32}
    vector/table: {name: columns, hidden: 32, dropout: 0}  # no other column stands in for one
    sequence: tcn
    signal: {}  # a sequence, if none is of words or other separate items
    raw_text: hf
    tokens: embedding
  stepwise_encoders: {sequence: cnn}  # where the fusion or `adapter.pool` needs the steps
  heads:
    regression: regression
    skewed: skewed
    classification: classification
    multilabel: multilabel
  methods: {sequence: [augment], many_classes: [smooth]}
  search:
    train.lr: {low: 5e-4, high: 1e-2, log: true}
    train.weight_decay: {low: 1e-4, high: 0.1, log: true}
  auto:
    folds: 5
    small_validation: 1000  # with fewer validation rows, inner folds take their place
    extraction_share: 0.6  # of the time that the first models leave
    # What to fall back on if the default extractor does not fit, kind by kind in this order.
    # Text has no default, so its first is here too.
    extractors:
      raw_text: [hf-text, {name: hf-text, model: sentence-transformers/all-MiniLM-L6-v2}]
      sound: [{name: hf-sound, model: openai/whisper-tiny}, log-mel]
      image: [{name: hf-image, model: microsoft/resnet-18}, pixels]
      video: [pixels]
    patience: 4  # refinements that gain nothing, before it ends early
    most_refinements: 64
  # The candidates of `zoo auto`, in order. A plugin adds its own under `portfolio/NAME`.
  portfolio:
    linear: {model: linear, stage: first, simple: true}
    linear with words: {model: linear, stage: first, simple: true, text: raw, needs: [text]}
    forest: {model: forest, stage: first, simple: true}
    default network: {stage: first}
    in context: {settings: {model.context: gru}, needs: [conversation]}
    fine-tuned text: {text: raw, needs: [text], whole: true, min_seconds: 200}
    small fine-tuned text:
      settings:
        model.default_encoders.raw_text: {name: hf, model: intfloat/e5-small-v2, lr: 1e-4}
        train.epochs: 3
      text: raw
      needs: [text]
      whole: true
      min_seconds: 30
    forest with words: {model: forest, simple: true, text: raw, needs: [text]}
    efnn: {model: efnn, needs: [several, sequence]}
    not augmented: {settings: {train.methods.augment: false}, needs: [sequence]}
    lmf: {model: lmf, needs: [several]}
    gmu: {model: gmu, needs: [several]}
    word embeddings:
      settings: {model.default_encoders.raw_text: embedding}
      text: raw
      needs: [text]
    recurrent: {settings: {model.default_encoders.sequence: gru}, needs: [sequence]}
    tfn: {model: tfn, needs: [several]}

models:
  hoidp:
    summary: HOIDP, in our reading of an incomplete paper
    citation: >-
      Liu, Chen, Tan and Cai (2021). A multi-modal fusion method based on higher-order orthogonal
      iteration decomposition. Entropy 23(10), 1349.
    config:
      model:
        fusion: hoidp
        default_encoders:
          sequence: {norm: true}
    search:
      model.fusion.ranks: [4, 8, 12, 16]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {mae: 0.922, corr: 0.663, acc2: 0.768, f1: 0.758, acc7: 0.32}
        conditions: &hoidp-paper >-
          Liu et al. (2021), Table 2. Word-aligned GloVe, COVAREP and Facet features; speakers kept
          apart; tuned on validation; no spread given.
      - data: POM
        scores: {mae: 0.801, corr: 0.395, accuracy: 0.431}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.861, f1.sad: 0.853, f1.angry: 0.892, f1.neutral: 0.711}
        conditions: *hoidp-paper

  efnn:
    summary: EFNN, in our reading of an incomplete paper
    citation: >-
      Gkoumas et al. (2021). An entanglement-driven fusion neural network for video sentiment
      analysis. IJCAI.
    config:
      model:
        fusion: efnn
        default_encoders: &own-encoders {sequence: identity, signal: coarse, vector: identity}
      train: {updates: 2000}  # which take as long as 1,000 with `tcn`
    search:
      model.fusion.dimension: [8, 16, 32]
      model.fusion.measurements: [16, 32, 64, 128]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.359, acc2: 0.809, f1: 0.808, mae: 0.91, corr: 0.69}
        conditions: &efnn-paper >-
          Gkoumas et al. (2021), Tables 1 and 2. Word-level features of all three modalities; the
          best of 50 searches by validation loss; zero counts as positive; no spread given.
      - data: CMU-MOSEI
        scores: {acc7: 0.502, acc2: 0.828, f1: 0.826, mae: 0.60, corr: 0.69}
        conditions: *efnn-paper

  tfn:
    summary: Tensor Fusion Network
    citation: >-
      Zadeh, Chen, Poria, Cambria and Morency (2017). Tensor fusion network for multimodal
      sentiment analysis. arXiv 1707.07250.
    config:
      model:
        fusion: tfn
        default_encoders:
          sequence: {hidden: 24, norm: true}
          vector: {hidden: 24}
    search:
      model.fusion.hidden: [32, 64, 128]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {mae: 0.972, corr: 0.634, acc2: 0.739, f1: 0.734, acc7: 0.322}
        conditions: *hoidp-paper
      - data: POM
        scores: {mae: 0.886, corr: 0.093, accuracy: 0.316}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.836, f1.sad: 0.828, f1.angry: 0.843, f1.neutral: 0.654}
        conditions: *hoidp-paper
      - data: CMU-MOSI
        scores: {acc7: 0.349, acc2: 0.756, f1: 0.755, mae: 1.01, corr: 0.61}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.473, acc2: 0.793, f1: 0.782, mae: 0.66, corr: 0.62}
        conditions: *efnn-paper

  lmf:
    summary: Low-rank Multimodal Fusion
    citation: >-
      Liu, Shen, Lakshminarasimhan, Liang, Zadeh and Morency (2018). Efficient low-rank multimodal
      fusion with modality-specific factors. arXiv 1806.00064.
    config:
      model:
        fusion: lmf
    search:
      model.fusion.rank: [1, 4, 8, 16]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {mae: 0.912, corr: 0.668, acc2: 0.764, f1: 0.757, acc7: 0.328}
        conditions: *hoidp-paper
      - data: POM
        scores: {mae: 0.794, corr: 0.396, accuracy: 0.427}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.859, f1.sad: 0.859, f1.angry: 0.891, f1.neutral: 0.717}
        conditions: *hoidp-paper
      - data: CMU-MOSI
        scores: {acc7: 0.305, acc2: 0.753, f1: 0.752, mae: 1.02, corr: 0.61}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.476, acc2: 0.782, f1: 0.776, mae: 0.66, corr: 0.62}
        conditions: *efnn-paper

  mfn:
    summary: Memory Fusion Network
    citation: >-
      Zadeh, Liang, Mazumder, Poria, Cambria and Morency (2018). Memory fusion network for multi-
      view sequential learning. AAAI.
    config:
      model:
        fusion: mfn
        default_encoders: *own-encoders
      train: &recurrent {lr: 8e-3, batch_size: 64, epochs: 30}
    search:
      model.fusion.cells: [32, 48, 96]
      model.fusion.memory: [64, 128, 256]
    published:
      - data: CMU-MOSI
        scores: {mae: 0.966, corr: 0.632, acc2: 0.775, f1: 0.773, acc7: 0.343}
        conditions: *hoidp-paper
      - data: POM
        scores: {mae: 0.805, corr: 0.349, accuracy: 0.417}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.84, f1.sad: 0.822, f1.angry: 0.837, f1.neutral: 0.693}
        conditions: *hoidp-paper
      - data: CMU-MOSI
        scores: {acc7: 0.319, acc2: 0.762, f1: 0.758, mae: 0.99, corr: 0.62}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.474, acc2: 0.799, f1: 0.791, mae: 0.65, corr: 0.63}
        conditions: *efnn-paper

  marn:
    summary: Multi-attention Recurrent Network
    citation: >-
      Zadeh, Liang, Poria, Vij, Cambria and Morency (2018). Multi-attention recurrent network for
      human communication comprehension. AAAI.
    config:
      model:
        fusion: marn
        default_encoders: *own-encoders
      train: *recurrent
    search:
      model.fusion.cells: [32, 48, 64]
      model.fusion.heads: [2, 3, 4, 6]
    published:
      - data: CMU-MOSI
        scores: {mae: 0.967, corr: 0.624, acc2: 0.771, f1: 0.77, acc7: 0.347}
        conditions: *hoidp-paper
      - data: POM
        scores: {accuracy: 0.395}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.836, f1.sad: 0.814, f1.angry: 0.845, f1.neutral: 0.658}
        conditions: *hoidp-paper
      - data: CMU-MOSI
        scores: {acc7: 0.318, acc2: 0.764, f1: 0.762, mae: 0.98, corr: 0.63}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.477, acc2: 0.793, f1: 0.778, mae: 0.65, corr: 0.63}
        conditions: *efnn-paper

  df:
    summary: Deep Fusion, in its feature form
    citation: Nojavanasghari et al. (2016).
    config:
      model:
        fusion: df
    search:
      model.fusion.hidden: [64, 128, 256]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {mae: 1.143, corr: 0.517, acc2: 0.723, f1: 0.721, acc7: 0.266}
        conditions: *hoidp-paper
      - data: POM
        scores: {mae: 0.869, corr: 0.144, accuracy: 0.341}
        conditions: *hoidp-paper
      - data: IEMOCAP
        scores: {f1.happy: 0.811, f1.sad: 0.812, f1.angry: 0.655, f1.neutral: 0.44}
        conditions: *hoidp-paper

  blend:
    summary: The default; an expert for each modality, a linear and a joint one, weighted on validation
    config:
      model:
        fusion: blend
        default_encoders:
          vector: {name: columns, hidden: 128, layers: 1}
    search:
      model.fusion.hidden: [64, 128, 256]
      model.fusion.dropout: [0.0, 0.1, 0.3]

  concat:
    summary: The embeddings side by side under a linear head; also the unimodal baseline
    config:
      model:
        fusion: concat

  linear:
    summary: Ridge or logistic regression on pooled features and word n-grams
    config:
      model:
        fusion: linear
        default_encoders: &as-they-are
          {sequence: identity, vector: identity, raw_text: words, tokens: words}
      train: &in-one-go {epochs: 1}

  forest:
    summary: 300 extremely randomised trees on the same features
    citation: >-
      Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63(1).
    config:
      model:
        fusion: forest
        default_encoders: *as-they-are
      train: *in-one-go

  ef-lstm:
    summary: Early fusion in one LSTM
    citation: A baseline of Gkoumas et al. (2021).
    config:
      model:
        fusion: ef-lstm
        default_encoders: *own-encoders
      train: &decayed {optimizer: adam, weight_decay: 5e-4, epochs: 30}
    search:
      model.fusion.cells: [64, 128, 256]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.327, acc2: 0.758, f1: 0.756, mae: 1.00, corr: 0.63}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.457, acc2: 0.782, f1: 0.771, mae: 0.69, corr: 0.57}
        conditions: *efnn-paper

  lf-lstm:
    summary: An LSTM for each modality, joined late
    citation: A baseline of Gkoumas et al. (2021).
    config:
      model:
        fusion: lf-lstm
        default_encoders: *own-encoders
      train: *decayed
    search:
      model.fusion.cells: [32, 48, 96]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.327, acc2: 0.762, f1: 0.762, mae: 0.99, corr: 0.62}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.471, acc2: 0.792, f1: 0.785, mae: 0.66, corr: 0.61}
        conditions: *efnn-paper

  cgru:
    summary: Contextual GRU with pairwise attention, in its word-level form
    citation: &cgru-citation >-
      Ghosal, Akhtar, Chauhan, Poria, Ekbal and Bhattacharyya (2018). Contextual inter-modal
      attention for multi-modal sentiment analysis. EMNLP.
    config:
      model:
        fusion: cgru
        default_encoders: *own-encoders
      train: {lr: 6e-3, batch_size: 64, epochs: 25}
    search:
      model.fusion.cells: [32, 64, 128]
      model.fusion.dropout: [0.1, 0.3, 0.5]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.338, acc2: 0.782, f1: 0.781, mae: 0.95, corr: 0.68}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.484, acc2: 0.807, f1: 0.802, mae: 0.63, corr: 0.67}
        conditions: *efnn-paper

  cgru-utterances:
    summary: Contextual GRU with pairwise attention over a video's utterances, later ones too
    citation: *cgru-citation
    config:
      model:
        fusion: concat
        default_encoders: &utterance-features {vector: identity}
        context: {name: cgru-utterances, bidirectional: true}
        turns: &both-ways {earlier: 64, speakers: false, residual: false}
      train: &on-conversations {lr: 2e-3, batch_size: 64}
    search:
      model.context.cells: [32, 64, 128]
      model.context.dropout: [0.1, 0.3, 0.5]

  bc-lstm:
    summary: A bidirectional LSTM over a conversation's turns, later ones too
    citation: >-
      Poria, Cambria, Hazarika, Majumder, Zadeh and Morency (2017). Context-dependent sentiment
      analysis in user-generated videos. ACL.
    config:
      model:
        fusion: concat
        default_encoders: *utterance-features
        context: {name: bc-lstm, bidirectional: true}
        turns: *both-ways
      train: *on-conversations
    search:
      model.context.cells: [64, 128, 256]
      model.context.dropout: [0.1, 0.3, 0.5]

  dialogue-rnn:
    summary: DialogueRNN, with a state for each speaker of a conversation
    citation: >-
      Majumder, Poria, Hazarika, Mihalcea, Gelbukh and Cambria (2019). DialogueRNN: an attentive
      RNN for emotion detection in conversations. AAAI.
    config:
      model:
        fusion: concat
        default_encoders: *utterance-features
        context: dialogue-rnn
        turns: {residual: false}
      train: *on-conversations
    search:
      model.context.cells: [32, 64, 128]
      model.context.dropout: [0.1, 0.2, 0.4]

  mult:
    summary: Multimodal Transformer
    citation: >-
      Tsai, Bai, Liang, Kolter, Morency and Salakhutdinov (2019). Multimodal transformer for
      unaligned multimodal language sequences. ACL.
    config:
      model:
        fusion: mult
        default_encoders: *own-encoders
      train: {batch_size: 64, epochs: 25, optimizer: adam, weight_decay: 1e-3}
    search:
      model.fusion.width: [16, 24, 40]
      model.fusion.layers: [1, 2, 4]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.336, acc2: 0.787, f1: 0.784, mae: 0.96, corr: 0.66}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.466, acc2: 0.802, f1: 0.798, mae: 0.64, corr: 0.65}
        conditions: *efnn-paper

  qmf:
    summary: Quantum-inspired Multimodal Fusion
    citation: >-
      Li, Gkoumas, Lioma and Melucci (2021). Quantum-inspired multimodal fusion for video
      sentiment analysis. Information Fusion 65, 58–71.
    config:
      model:
        fusion: qmf
        default_encoders: *own-encoders
      train: {epochs: 30}
    search:
      model.fusion.dimension: [4, 6, 10]
      model.fusion.measurements: [20, 40, 96]
    published:
      - data: CMU-MOSI
        scores: {acc7: 0.342, acc2: 0.781, f1: 0.779, mae: 0.99, corr: 0.67}
        conditions: *efnn-paper
      - data: CMU-MOSEI
        scores: {acc7: 0.472, acc2: 0.798, f1: 0.794, mae: 0.65, corr: 0.66}
        conditions: *efnn-paper

  graph-mfn:
    summary: MFN with a dynamic fusion graph
    citation: >-
      Zadeh, Liang, Poria, Cambria and Morency (2018). Multimodal language analysis in the wild.
      ACL.
    config:
      model:
        fusion: graph-mfn
        default_encoders: *own-encoders
      train: *recurrent
    search:
      model.fusion.cells: [32, 48, 96]
      model.fusion.vertex: [16, 32, 64]

  misa:
    summary: Modality-invariant and modality-specific subspaces
    citation: Hazarika et al. (2020).
    config:
      model:
        fusion: misa
        default_encoders: {sequence: misa-lstm}
      train: {lr: 2e-3, epochs: 25}
    search:
      model.fusion.similarity: [0.01, 0.03, 0.1]
      model.fusion.difference: [0.1, 0.3, 1.0]

  mbt:
    summary: Multimodal Bottleneck Transformer
    citation: Nagrani et al. (2021).
    config:
      model:
        fusion: mbt
        default_encoders: *own-encoders
      train: {epochs: 25}
    search:
      model.fusion.layers: [2, 3, 4]
      model.fusion.bottlenecks: [1, 4, 8]

  gmu:
    summary: Gated Multimodal Unit
    citation: Arevalo et al. (2017).
    config:
      model:
        fusion: gmu
    search:
      model.fusion.hidden: [64, 128, 256]
      model.fusion.dropout: [0.1, 0.3, 0.5]

  mutan:
    summary: Tucker fusion with low-rank slices
    citation: Ben-younes et al. (2017).
    config:
      model:
        fusion: mutan
    search:
      model.fusion.rank: [2, 4, 10]
      model.fusion.dropout: [0.1, 0.3, 0.5]

  mfb:
    summary: Multimodal factorised bilinear pooling
    citation: Yu et al. (2017).
    config:
      model:
        fusion: mfb
    search:
      model.fusion.rank: [2, 4, 8]
      model.fusion.hidden: [64, 128, 256]

  mag:
    summary: Multimodal Adaptation Gate, inside a pretrained text network or before an LSTM
    citation: >-
      Rahman et al. (2020). Integrating multimodal information in large pretrained transformers. ACL.
    config:
      model:
        fusion: mag
    search:
      model.fusion.beta: [0.01, 0.1, 1.0]
      model.fusion.dropout: [0.1, 0.3, 0.5]

  best-text:
    summary: RoBERTa-large, fine-tuned above its lowest 8 layers, with two earlier utterances
    config:
      model:
        fusion: concat
        default_encoders:
          raw_text:
            name: hf
            model: FacebookAI/roberta-large
            frozen_layers: 8
            inner_dropout: false
            context: 2
            context_tokens: 40
            project: null

  df-decision:
    summary: Deep Fusion, in its decision form
    citation: >-
      Nojavanasghari, Gopinath, Koushik, Baltrušaitis and Morency (2016). Deep multimodal fusion for
      persuasiveness prediction. ICMI.
    config:
      model:
        fusion: df-decision
    search:
      model.fusion.hidden: [32, 64, 128]
      model.fusion.dropout: [0.1, 0.2, 0.4]
      model.fusion.unimodal_epochs: [5, 10, 20]

  # Models whose novelty is their training method. Numeric text is read by an LSTM. BERT's states
  # are averaged, where the papers take the first token's.

  self-mm:
    summary: Self-MM, which makes labels for each modality, with its MOSI settings
    citation: >-
      Yu, Xu, Yuan and Wu (2021). Learning modality-specific representations with self-supervised
      multi-task learning for multimodal sentiment analysis. AAAI.
    config:
      model:
        fusion: {name: df, hidden: 128, layers: 2, dropout: 0}
        default_encoders:
          raw_text: &bert {name: hf, model: google-bert/bert-base-uncased, project: null, lr: 5e-5}
          sequence: &small-lstm {name: lstm, hidden: 16, project: 16, dropout: 0, summary: final}
          sequence/vision: {hidden: 32, project: 32}
          sequence/text: &text-lstm {hidden: 128, project: 64, dropout: auto}
      train:
        methods: {self-mm: {hidden: {audio: 16, others: 32}}}
        <<: &steady {optimizer: adam, schedule: constant, warmup: 0, average: 0, lr: 1e-3}
        batch_size: 16
        accumulate: 4
        weight_decay: 1e-3
        clip: 0
        patience: 8
    search:
      train.methods.self-mm.weight: [0.3, 1.0]
      model.fusion.dropout: [0.0, 0.1, 0.2]

  mmim:
    summary: MultiModal InfoMax with its MOSI settings, but ReLU for tanh in the fusion
    citation: >-
      Han, Chen and Poria (2021). Improving multimodal fusion with hierarchical mutual information
      maximization for multimodal sentiment analysis. EMNLP.
    config:
      model:
        fusion: {name: df, hidden: 128, layers: 2, dropout: 0.1}
        default_encoders: {raw_text: *bert, sequence: *small-lstm, sequence/text: *text-lstm}
      train:
        methods: {mmim: {alpha: 0.1, beta: 0.1}}
        <<: *steady
        weight_decay: 1e-4
        patience: 10
    search:
      train.methods.mmim.alpha: [0.05, 0.1, 0.3]
      train.methods.mmim.beta: [0.05, 0.1, 0.3]

  # EFNN's ablations.

  efnn-gru:
    summary: EFNN with GRUs for its convolutions
    config:
      model:
        fusion: {name: efnn, projection: gru}
        default_encoders: *own-encoders
    published:
      - data: CMU-MOSEI
        scores: {acc7: -1.5%, acc2: -1.3%, f1: -1.3%, mae: -1.2%, corr: -1.1%}
        conditions: &ablation >-
          Gkoumas et al. (2021), Table 3. The relative loss against the full EFNN.

  efnn-tensor:
    summary: EFNN with one product of all modalities, not entangled
    config:
      model:
        fusion: {name: efnn, joint: tensor, dimension: 16}
        default_encoders: *own-encoders
    published:
      - data: CMU-MOSEI
        scores: {acc7: -2.2%, acc2: -1.8%, f1: -1.8%, mae: -1.5%, corr: -1.7%}
        conditions: *ablation

  efnn-con:
    summary: EFNN with the states concatenated, not entangled
    config:
      model:
        fusion: {name: efnn, joint: concat}
        default_encoders: *own-encoders
    published:
      - data: CMU-MOSEI
        scores: {acc7: -2.8%, acc2: -2.5%, f1: -2.5%, mae: -2.4%, corr: -2.2%}
        conditions: *ablation

  efnn-rand:
    summary: EFNN with learned phases that ignore word order
    config:
      model:
        fusion: {name: efnn, phase: learned}
        default_encoders: *own-encoders
    published:
      - data: CMU-MOSEI
        scores: {acc7: -1.5%, acc2: -1.2%, f1: -1.2%, mae: -1.2%, corr: -1.4%}
        conditions: *ablation

  efnn-cnn:
    summary: EFNN with filters for its measurements
    config:
      model:
        fusion: {name: efnn, readout: filters}
        default_encoders: *own-encoders
    published:
      - data: CMU-MOSEI
        scores: {acc7: -1.9%, acc2: -1.4%, f1: -1.4%, mae: -1.6%, corr: -1.7%}
        conditions: *ablation

  # Published settings, as far as they are known, for the word-aligned CMU-MOSI features.

  hoidp-mosi:
    summary: HOIDP with its paper's encoders, rate, dropout and L2; the widths and ranks are ours
    config:
      model:
        fusion: {name: hoidp, ranks: 16, hidden: 128, dropout: 0.15}
        default_encoders:
          sequence: {name: mlp, hidden: 32, layers: 2, dropout: 0.15, pool: mean}
          vector: {name: mlp, hidden: 32, layers: 2, dropout: 0.15}
          sequence/text: {name: lstm, hidden: 128, project: 64, dropout: 0, summary: final}
      train:
        <<: &plain
          <<: &as-published {updates: 0, default_methods: false, patience: 12}
          optimizer: adam
          schedule: constant
          warmup: 0
          clip: 0
          average: 0
          weight_decay: 0
          epochs: 100
        lr: 3e-4
        weight_decay: 0.01

  efnn-mosi:
    summary: EFNN with its paper's start, Adam and 100 epochs; add --trials 50 for its search
    config:
      model:
        fusion: {name: efnn, start: paper}
        default_encoders: &raw-steps {sequence: identity, vector: identity}
      train:
        <<: *plain
        lr: 3e-3
        patience: 0
    search:
      model.fusion.dimension: [8, 16, 32]
      model.fusion.measurements: [16, 32, 64, 128]

  marn-mosi:
    summary: MARN with the sizes of the study behind EFNN's baselines
    config:
      model:
        fusion:
          name: marn
          cells: {text: 128, audio: 64, others: 48}
          heads: 3
          inner: 64
          hidden: 64
          dropout: 0.3
          inner_dropout: 0.3
          input_dropout: 0
        default_encoders: *raw-steps
      train:
        <<: *plain
        optimizer: rmsprop
        lr: 1e-3
        clip: 0.8

  ef-lstm-mosi:
    summary: EF-LSTM with the sizes of the study behind EFNN's baselines
    config:
      model:
        fusion: {name: ef-lstm, cells: 128, hidden: 48, dropout: 0.3, input_dropout: 0}
        default_encoders: *raw-steps
      train:
        <<: *plain
        optimizer: rmsprop
        lr: 1e-3
        clip: 0.8

  lf-lstm-mosi:
    summary: LF-LSTM with the sizes of the study behind EFNN's baselines
    config:
      model:
        fusion:
          name: lf-lstm
          cells: {text: 128, audio: 32, others: 80}
          hidden: 32
          dropout: 0.15
          input_dropout: 0
        default_encoders: *raw-steps
      train:
        <<: *plain
        optimizer: rmsprop
        lr: 1e-3
        clip: 0.8

  qmf-mosi:
    summary: QMF with its authors' settings
    config:
      model:
        fusion:
          name: qmf
          dimension: 10
          measurements: 20
          hidden: 32
          dropout: 0.2
          input_dropout: 0.2
        default_encoders: *raw-steps
      train:
        <<: *plain
        optimizer: rmsprop
        lr: 3e-3
        clip: 0.8

  misa-mosi:
    summary: MISA with its authors' settings, for regression
    config:
      model:
        fusion:
          name: misa
          width: 128
          feed: 2048
          dropout: 0.5
          similarity: 1
          difference: 0.3
          reconstruction: 1
        head: {name: regression, loss: mse}
        default_encoders: {sequence: {name: misa-lstm, hidden: null, dropout: 0}}
      train:
        <<: *plain
        lr: 1e-4
        batch_size: 128
        clip: 1

  mag-mosi:
    summary: MAG-BERT with its authors' settings, for regression on raw text
    config:
      model:
        fusion: {name: mag, norm: true, dropout: 0.5}
        head: {name: regression, loss: mse}
        default_encoders:
          sequence: identity
          vector: identity
          raw_text: {name: hf, model: google-bert/bert-base-uncased, lr: 1e-5, project: null}
      train:
        <<: *as-published
        lr: 1e-5
        weight_decay: 0.01
        batch_size: 48
        epochs: 40
        schedule: linear
        warmup: 0.1
        average: 0

  # MMSA's layer sizes, batch sizes and optimisers, as the speed benchmark uses them.

  lmf-mmsa:
    summary: LMF with MMSA's MOSI settings
    config:
      model:
        fusion: {name: lmf, rank: 3, hidden: 1, dropout: 0}
        default_encoders:
          sequence: {name: mlp, hidden: 16, layers: 3, dropout: 0.3, pool: mean, batch_norm: true}
          vector: {name: mlp, hidden: 16, layers: 3, dropout: 0.3, batch_norm: true}
          sequence/vision: {hidden: 128}
          vector/vision: {hidden: 128}
          sequence/text: {name: lstm, hidden: 128, project: 64, dropout: 0, summary: final}
      train:
        <<: *plain
        batch_size: 64
        lr: 1e-3
        weight_decay: 0.005
        patience: 8

  tfn-mmsa:
    summary: TFN with MMSA's MOSI settings
    config:
      model:
        fusion: {name: tfn, hidden: 64, dropout: 0.5}
        default_encoders: &tfn-encoders
          sequence: {name: mlp, hidden: 32, layers: 3, dropout: 0.3, pool: mean, batch_norm: true}
          vector: {name: mlp, hidden: 32, layers: 3, dropout: 0.3, batch_norm: true}
          sequence/vision: {hidden: 128}
          vector/vision: {hidden: 128}
          sequence/text: {name: lstm, hidden: 128, project: 32, dropout: 0, summary: final}
      train:
        <<: *plain
        lr: 1e-3
        patience: 8

  hoidp-mmsa:
    summary: HOIDP in place of the tensor in tfn-mmsa
    config:
      model:
        fusion: hoidp
        default_encoders: *tfn-encoders
      train:
        <<: *plain
        lr: 1e-3
        patience: 8

  mfn-mmsa:
    summary: MFN with MMSA's MOSI sizes
    config:
      model:
        fusion:
          name: mfn
          cells: {audio: 32, others: 256}
          memory: 400
          inner: [32, 64, 256, 32]
          input_dropout: 0
        default_encoders: *raw-steps
      train:
        <<: *plain
        batch_size: 128
        lr: 2e-3
        patience: 8

  mult-mmsa:
    summary: MulT with MMSA's MOSI sizes
    config:
      model:
        fusion:
          name: mult
          width: 50
          heads: 10
          layers: 4
          kernel: 5
          causal: true
          input_dropout: 0.5
          embedding_dropout: 0.2
          attention_dropout: 0.2
          output_dropout: 0.5
        default_encoders: *raw-steps
      train:
        <<: *plain
        batch_size: 16
        accumulate: 8
        lr: 2e-3
        clip: 0.8
        schedule: plateau
        patience: 8

  graph-mfn-mmsa:
    summary: Graph-MFN with MMSA's main MOSI sizes
    config:
      model:
        fusion:
          name: graph-mfn
          cells: {audio: 32, others: 256}
          vertex: 64
          memory: 300
          inner: 100
          hidden: 256
          input_dropout: 0
        default_encoders: *raw-steps
      train:
        <<: *plain
        lr: 2e-3
        weight_decay: 0.005
        patience: 8

  df-mmsa:
    summary: DF with the settings of MMSA's LF_DNN
    config:
      model:
        fusion: df
        default_encoders:
          sequence: {name: mlp, hidden: 16, layers: 3, dropout: 0.2, pool: mean, batch_norm: true}
          vector: {name: mlp, hidden: 16, layers: 3, dropout: 0.2, batch_norm: true}
          sequence/vision: {hidden: 128}
          vector/vision: {hidden: 128}
          sequence/text: {name: lstm, hidden: 128, project: 256, dropout: 0, summary: final}
      train:
        <<: *plain
        batch_size: 128
        lr: 1e-3
        weight_decay: 0.01
        patience: 8
