"""What a data set or extractor plugin needs. Nothing here imports torch."""

from zoo.data.dataset import Dataset, LabelSet, as_column, as_strings, split_name
from zoo.data.extractor import Extractor, Features
from zoo.data.giveaways import label_copies
from zoo.data.ledger import Fate
from zoo.data.media import media_kind
from zoo.data.modality import InputKind, MediaKind, Modality, as_float32
from zoo.data.names import find_names, may_name_a_label, misspelling, name_key, names_a_label
from zoo.data.padding import Side, unpad
from zoo.data.reader import Reader, Source
from zoo.data.store import open_dataset, write_dataset
from zoo.data.turns import NO_ROW, TURN_ROLES, Turns
from zoo.io.arrays import Array
from zoo.tasks.labels import is_one_hot, without_missing_marks

__all__ = [
    "NO_ROW",
    "TURN_ROLES",
    "Array",
    "Dataset",
    "Extractor",
    "Fate",
    "Features",
    "InputKind",
    "LabelSet",
    "MediaKind",
    "Modality",
    "Reader",
    "Side",
    "Source",
    "Turns",
    "as_column",
    "as_float32",
    "as_strings",
    "find_names",
    "is_one_hot",
    "label_copies",
    "may_name_a_label",
    "media_kind",
    "misspelling",
    "name_key",
    "names_a_label",
    "open_dataset",
    "split_name",
    "unpad",
    "without_missing_marks",
    "write_dataset",
]
