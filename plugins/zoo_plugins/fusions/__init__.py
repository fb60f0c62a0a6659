"""The built-in fusions."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("concat", "concat:Concat", "Concatenation; takes a single modality too"),
    ("df", "df:DeepFusion", "Deep Fusion: a joint network over the embeddings"),
    ("tfn", "tfn:TFN", "Tensor Fusion Network: the full outer product"),
    ("lmf", "lmf:LMF", "Low-rank Multimodal Fusion"),
    ("hoidp", "hoidp:HOIDP", "The outer product, projected by higher-order orthogonal iteration"),
    ("efnn", "efnn:EFNN", "Entanglement-driven fusion of quantum-inspired states"),
    ("mfn", "mfn:MFN", "Memory Fusion Network"),
    ("marn", "marn:MARN", "Multi-attention Recurrent Network"),
    ("graph-mfn", "graph_mfn:GraphMFN", "MFN with a dynamic fusion graph for its attention"),
    ("ef-lstm", "ef_lstm:EarlyFusionLSTM", "One LSTM over the concatenated steps"),
    ("lf-lstm", "lf_lstm:LateFusionLSTM", "One LSTM for each modality, joined at the end"),
    ("cgru", "cgru:ContextualGRU", "Bidirectional GRUs with pairwise attention, over words"),
    ("mult", "mult:MulT", "Multimodal Transformer: attention from each modality to each other"),
    ("mbt", "mbt:MBT", "Transformers that meet in a few bottleneck tokens"),
    ("qmf", "qmf:QMF", "Quantum-inspired fusion, measured over windows of words"),
    ("misa", "misa:MISA", "Modality-invariant and modality-specific subspaces"),
    ("gmu", "gmu:GMU", "Gated Multimodal Unit"),
    ("mutan", "mutan:MUTAN", "Tucker fusion with a core of low-rank slices"),
    ("mfb", "mfb:MFB", "Multimodal factorised bilinear pooling"),
]
