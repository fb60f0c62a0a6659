from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, as_column, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import conversations, pickled
from zoo_plugins.datasets.accounting import ID, LABEL, TRANSCRIPT, Use, account, as_inputs

_LAYERS = "text_2 text_3 text_4"
_LAYOUTS = [
    layout.split()
    for layout in (
        "id speaker label text audio vision transcript train test",
        "id speaker emotion text audio transcript train test sentiment",
        f"speaker label text {_LAYERS} transcript train test valid",
        "id speaker label text audio vision transcript train test extra",
        f"speaker emotion sentiment text {_LAYERS} transcript train test valid",
        f"id speaker label text {_LAYERS} audio vision transcript train test",
        f"id speaker label text {_LAYERS} audio vision transcript train test extra",
    )
]
_MODALITIES, _SPLITS = ("text", "audio", "vision"), ("train", "valid", "test")
_LABELS = ("label", "emotion", "sentiment")
_MELD_EMOTIONS = ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger")
_MELD_SENTIMENTS = ("neutral", "positive", "negative")
_USES: dict[str, Use] = {
    **as_inputs({name: name for name in _MODALITIES}),
    **dict.fromkeys(_LABELS, LABEL),
    **dict.fromkeys(_SPLITS, ("role", "split")),
    **dict.fromkeys(_LAYERS.split(), ("unused", "it is a further layer of the text's model")),
    "id": ID,
    "transcript": TRANSCRIPT,
    "speaker": ("role", "speaker"),
}


def _fits(role: str, part: Any) -> bool:
    if role in _SPLITS or role == "extra":
        return role == "extra" or isinstance(part, list | tuple | set | frozenset | np.ndarray)
    if not isinstance(part, dict) or not part:
        return False
    turns = (v for v in part.values() if isinstance(v, list | tuple | np.ndarray) and len(v))
    first = next(turns, None)
    is_vector = first is not None and isinstance(first[0], list | tuple | np.ndarray)
    return first is not None and (role == "speaker" or is_vector == role.startswith(_MODALITIES))


def _parts(source: Source) -> dict[str, Any]:
    content = pickled.content_of(source)
    for layout in _LAYOUTS if isinstance(content, list | tuple) else ():
        if len(layout) == len(content) and all(map(_fits, layout, content)):
            return dict(zip(layout, content, strict=True))
    return {}


def _utterances(part: dict[str, Any], role: str, counts: dict[str, int]) -> list[Any]:
    """All dialogues' entries, end to end. None where a dialogue lacks a modality."""
    entries = []
    for name, count in counts.items():
        own = part.get(name, [None] * count if role in _MODALITIES else ())
        if len(own) != count:
            raise ZooError(f"The dialogue {name} has {count} speaker(s), but {len(own)} of {role}.")
        entries += list(own)
    return entries


def _splits(parts: dict[str, Any], counts: dict[str, int]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in (s for s in _SPLITS if s in parts):
        names = set(as_strings(parts[split]))
        if twice := sorted(names & splits.keys()):
            raise ZooError(f"The dialogue(s) {listing(twice, 5)} are in two splits.")
        if unknown := sorted(names - counts.keys()):
            raise ZooError(f"The {split} split lists {listing(unknown, 5)}, which it lacks.")
        splits |= dict.fromkeys(names, split)
    return splits


def _class_names(labels: dict[str, Array], names: list[str], one_hot: bool) -> dict[str, Any]:
    """The files hold only numbers. MELD's is the one with seven classes and one-hot speakers."""
    first, codes = next(iter(labels.items()))
    used = set(codes.tolist())
    if conversations.is_iemocap(names) and used <= set(range(6)) and used & {4, 5}:
        return {first: conversations.IEMOCAP_EMOTIONS}
    if not (one_hot and used <= set(range(7)) and (first == "emotion" or 6 in used)):
        return {}
    sentiment = labels.get("sentiment")
    agrees = sentiment is not None and not sentiment[codes == 0].any()
    agrees = agrees and sentiment is not None and bool((sentiment[codes == 4] == 1).all())
    return {first: _MELD_EMOTIONS} | ({"sentiment": _MELD_SENTIMENTS} if agrees else {})


def _vectors(entries: list[Any]) -> Modality:
    present = np.array([entry is not None for entry in entries], dtype=np.int64)
    steps = Modality.from_sequences([e if e is None else np.ravel(e)[None] for e in entries])
    return Modality("vector", steps.values, present * steps.lengths)


class Dialogues(Reader):
    """Pickles of conv-emotion (DialogueRNN, DialogueGCN, COSMIC): IEMOCAP, MELD and the like.

    Each is a tuple of dicts by dialogue, and of the dialogues' names for each split. An utterance
    is a sample, and its dialogue is its group. `conversation`, `order` and `speaker` are metadata.
    IEMOCAP's and MELD's classes get their names.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(_parts(source))

    def read(self, source: Source) -> Dataset:
        if not (parts := _parts(source)):
            raise ZooError("It is no tuple of dicts by dialogue in a known order.")
        account(source, parts, _USES)
        counts = {name: len(turns) for name, turns in pickled.by_name(parts["speaker"]).items()}
        read = ("id", "speaker", "transcript", *_LABELS, *_MODALITIES)
        flat = {r: _utterances(pickled.by_name(parts[r]), r, counts) for r in read if r in parts}
        dialogue = [name for name, count in counts.items() for _ in range(count)]
        order = [turn for count in counts.values() for turn in range(count)]
        one_hot = bool(np.ndim(flat["speaker"][0]))
        speakers = map(np.argmax, flat["speaker"]) if one_hot else flat["speaker"]
        labels = {role: as_column(flat[role]) for role in _LABELS if role in flat}
        names = source.reading.setdefault("classes", _class_names(labels, list(counts), one_hot))
        labels = {k: conversations.as_classes(v, names.get(k, ())) for k, v in labels.items()}
        ids = as_strings(flat.get("id", ()))
        own_ids = len(set(ids)) == len(order) and not all(map(str.isdigit, ids))
        if not (source.reading.setdefault("own_ids", own_ids) and len(ids)):
            ids = as_strings(f"{d}_{turn}" for d, turn in zip(dialogue, order, strict=True))
        splits = _splits(parts, counts)
        return Dataset(
            {name: _vectors(flat[name]) for name in _MODALITIES if name in flat},
            conversations.turn_columns(dialogue, order, speakers) | labels,
            [LabelSet((n,), metrics="weighted-f1" if names.get(n) else None) for n in labels],
            ids,
            split=as_strings(map(splits.get, dialogue)),
            groups=as_strings(dialogue),
            transcripts=as_strings(flat["transcript"]),
            layout="conv-emotion pickle",
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        vectors = (pickled.noise(2, width) for width in (4, 3, 2))
        turns = ([0, 1], ["M", "F"], [0, 1], *vectors, ["synthetic", "words"])
        return pickled.write_example(folder, (*({"a": t, "b": t} for t in turns), ["a"], ["b"]))
