"""What a model predicts. Each task owns its labels' encoding, its columns and its scores."""

from zoo.tasks.classification import Classification
from zoo.tasks.joint import Joint
from zoo.tasks.multilabel import Multilabel
from zoo.tasks.regression import Regression
from zoo.tasks.target import Target

__all__ = ["Classification", "Joint", "Multilabel", "Regression", "Target"]
