"""The built-in extractors."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("hf-sound", "hf_sound:HuggingFaceSound", "Sound through a pretrained Hugging Face encoder"),
    ("hf-image", "hf_image:HuggingFaceImage", "Images or video frames through a pretrained one"),
    ("hf-text", "hf_text:HuggingFaceText", "A frozen sentence vector for each text"),
    ("log-mel", "log_mel:LogMel", "A log-mel spectrogram, with nothing to download"),
    ("pixels", "pixels:Pixels", "Small images or video frames, with nothing to download"),
    ("transcript", "transcript:Transcript", "Speech as text with word times, by Whisper"),
]
