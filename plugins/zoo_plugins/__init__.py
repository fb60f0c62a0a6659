"""The built-in components. They register through the same hooks as any other plugin."""

from pathlib import Path

from zoo.plugins import Component, Kind, hookimpl

_COMPONENTS: dict[Kind, list[tuple[str, str, str]]] = {
    "encoder": [
        ("identity", "identity:Identity", "The normalised features, unchanged"),
        ("mlp", "mlp:MLP", "Dense layers on each step, or on the pooled sequence"),
        ("lstm", "recurrent:LSTM", "LSTM, optionally bidirectional"),
        ("gru", "recurrent:GRU", "GRU, optionally bidirectional"),
        ("cnn", "cnn:CNN", "Convolutions over time"),
        ("transformer", "transformer:Transformer", "Self-attention over time"),
        ("embedding", "embedding:Embedding", "Word vectors learned from raw text or token ids"),
        ("hf", "hf:HuggingFace", "A pretrained Hugging Face text encoder, fine-tuned or frozen"),
        ("misa-lstm", "misa_lstm:MisaLSTM", "MISA's two bidirectional LSTMs"),
    ],
    "fusion": [
        ("concat", "concat:Concat", "Concatenation; takes a single modality too"),
        ("df", "df:DeepFusion", "Deep Fusion: a joint network over the embeddings"),
        ("tfn", "tfn:TFN", "Tensor Fusion Network: the full outer product"),
        ("lmf", "lmf:LMF", "Low-rank Multimodal Fusion"),
        (
            "hoidp",
            "hoidp:HOIDP",
            "The outer product, projected by higher-order orthogonal iteration",
        ),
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
    ],
    "head": [
        ("regression", "regression:Regression", "One or several numbers"),
        ("classification", "classification:Classification", "One class out of several"),
        ("multilabel", "multilabel:Multilabel", "Several yes-or-no labels"),
    ],
    "convention": [
        ("sentiment", "sentiment:Sentiment", "The scores of CMU-MOSI and CMU-MOSEI"),
        ("sims", "sims:Sims", "The scores of CH-SIMS"),
        ("traits", "traits:Traits", "The scores of POM"),
        ("emotions", "emotions:Emotions", "CMU-MOSEI's emotions, present if above 0"),
    ],
    "dataset": [
        ("demo", "demo:Demo", "Synthetic sentiment from text, audio and vision, generated offline"),
        ("npz", "npz:Npz", "A NumPy .npz file, or the same dict of arrays"),
        (
            "table",
            "table:TableReader",
            "A CSV, TSV or Parquet table, with any .npy files beside it",
        ),
        ("mmsa-pickle", "mmsa:MMSA", "A pickle of MMSA or MMSA-FET"),
        ("mult-pickle", "mult:MulT", "A pickle of MulT or MultiBench"),
        ("lmf-pickle", "lmf:LMF", "A Python 2 pickle of the LMF authors"),
        ("misa-pickle", "misa:MISA", "A pickled list of MISA or MAG, or a folder of them"),
        ("mfn-h5", "mfn:MFN", "A folder of the MFN authors' .h5 files"),
        ("csd", "csd:CSD", "A folder of CMU SDK .csd files"),
        ("converted", "converted:Converted", "The .safetensors file of `zoo data convert`"),
    ],
}


@hookimpl
def zoo_components() -> list[Component]:
    return [
        Component(kind, name, summary, f"{__name__}.{kind}s.{target}")
        for kind, components in _COMPONENTS.items()
        for name, target, summary in components
    ]


@hookimpl
def zoo_registry() -> Path:
    # A wheel carries the registry in this package; a checkout keeps it at its root.
    packaged = Path(__file__).with_name("registry.yaml")
    return packaged if packaged.exists() else Path(__file__).parents[2] / "registry.yaml"
