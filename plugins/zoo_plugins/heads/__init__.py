"""The built-in heads."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("regression", "regression:Regression", "One or several numbers"),
    ("skewed", "skewed:Skewed", "Amounts with a long tail, learned on a log scale"),
    ("classification", "classification:Classification", "One class out of several"),
    ("multilabel", "multilabel:Multilabel", "Several yes-or-no labels"),
]
