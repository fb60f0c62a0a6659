"""The built-in encoders."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("identity", "identity:Identity", "The normalised features, unchanged"),
    ("mlp", "mlp:MLP", "Dense layers on each step, or on the pooled sequence"),
    ("lstm", "recurrent:LSTM", "LSTM, optionally bidirectional"),
    ("gru", "recurrent:GRU", "GRU, optionally bidirectional"),
    ("cnn", "cnn:CNN", "Convolutions over time"),
    ("transformer", "transformer:Transformer", "Self-attention over time"),
    ("embedding", "embedding:Embedding", "Word vectors learned from raw text or token ids"),
    ("words", "words:Words", "Words or tokens as they are, for a fusion that counts them"),
    ("hf", "hf:HuggingFace", "A pretrained Hugging Face text encoder, fine-tuned or frozen"),
    ("misa-lstm", "misa_lstm:MisaLSTM", "MISA's two bidirectional LSTMs"),
]
