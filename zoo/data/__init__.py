"""What a data set plugin needs. Nothing here imports torch."""

from zoo.data.dataset import Dataset, LabelSet, as_column, as_strings, split_name
from zoo.data.modality import InputKind, Modality, as_float32
from zoo.data.padding import Side, unpad
from zoo.data.reader import Reader, Source
from zoo.data.store import open_dataset, write_dataset
from zoo.target import Array

__all__ = [
    "Array",
    "Dataset",
    "InputKind",
    "LabelSet",
    "Modality",
    "Reader",
    "Side",
    "Source",
    "as_column",
    "as_float32",
    "as_strings",
    "open_dataset",
    "split_name",
    "unpad",
    "write_dataset",
]
