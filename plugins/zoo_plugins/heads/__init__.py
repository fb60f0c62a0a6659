"""The built-in heads."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("regression", "regression:Regression", "One or several numbers"),
    ("classification", "classification:Classification", "One class out of several"),
    ("multilabel", "multilabel:Multilabel", "Several yes-or-no labels"),
]
