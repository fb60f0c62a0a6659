"""The built-in training methods."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("augment", "augment:Augment", "Varies sequences as like samples differ; on by default"),
    ("smooth", "smooth:Smooth", "Label smoothing; on by default for five or more classes"),
    ("unimodal", "unimodal:Unimodal", "One more head on each modality, in training only"),
    ("self-mm", "self_mm:SelfMM", "Each modality learns labels that the model makes for it"),
    ("mmim", "mmim:MMIM", "Keeps mutual information between the modalities, and in their fusion"),
    ("ogm-ge", "ogm_ge:OGMGE", "Slows the encoder of the modality that is ahead"),
    ("supcon", "supcon:SupCon", "Draws together the fused vectors of samples with like labels"),
]
