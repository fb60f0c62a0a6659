"""The benchmarks' own scores."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("sentiment", "sentiment:Sentiment", "The scores of CMU-MOSI and CMU-MOSEI"),
    ("sims", "sims:Sims", "The scores of CH-SIMS"),
    ("traits", "traits:Traits", "The scores of POM"),
    ("emotions", "emotions:Emotions", "CMU-MOSEI's emotions, present if above 0"),
    ("weighted-f1", "weighted_f1:WeightedF1", "Classes ranked by weighted F1, as in MELD"),
]
