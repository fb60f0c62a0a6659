"""The built-in encoders."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("identity", "identity:Identity", "The normalised features, unchanged"),
    ("coarse", "coarse:Coarse", "A signal as a few steps: means, changes and deviations"),
    ("mlp", "mlp:MLP", "Dense layers on each step, or on the pooled sequence"),
    ("columns", "columns:Columns", "Dense layers on a table's columns, with ramps and selection"),
    ("lstm", "recurrent:LSTM", "LSTM, optionally bidirectional"),
    ("gru", "recurrent:GRU", "GRU, optionally bidirectional"),
    ("cnn", "cnn:CNN", "Convolutions over time"),
    ("tcn", "tcn:TCN", "Dilated convolutions that see a whole sequence of any length"),
    ("transformer", "transformer:Transformer", "Self-attention over time"),
    ("embedding", "embedding:Embedding", "Word vectors learned from raw text or token ids"),
    ("words", "words:Words", "Words or tokens as they are, for a fusion that counts them"),
    ("hf", "hf:HuggingFace", "A pretrained Hugging Face text encoder, fine-tuned or frozen"),
    ("misa-lstm", "misa_lstm:MisaLSTM", "MISA's two bidirectional LSTMs"),
    ("bc-lstm", "bc_lstm:ContextualLSTM", "For `model.context`: an LSTM and a dense layer"),
    ("dialogue-rnn", "dialogue_rnn:DialogueRNN", "For `model.context`: a state for each speaker"),
    ("cgru-utterances", "cgru_utterances:UtteranceGRU", "For `model.context`: c-GRU's attention"),
]
