from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, as_strings, unpad
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.accounting import ID, LABEL, TRANSCRIPT, Use, account, as_inputs
from zoo_plugins.datasets.benchmarks import Labels
from zoo_plugins.datasets.mmsa_steps import by_word, stated_steps
from zoo_plugins.datasets.splits import Modalities, Parts, Settled

OWN_KEYS = {"regression_labels", "classification_labels", "text_bert"}
OWN_KEYS |= {"audio_lengths", "vision_lengths"}

_MODALITIES = {name: name for name in ("text", "audio", "vision")}
_TEXT_KEYS = {"features": "text", "tokens": "text_bert", "raw": "raw_text"}
_SIMS_WIDTHS = {"audio": 33, "vision": 709}
_POLARITIES = ("negative", "neutral", "positive")
_USES: dict[str, Use] = {
    "id": ID,
    "raw_text": TRANSCRIPT,
    "text_bert": ("role", "lengths"),
    "text": ("unused", "the text is read from another key"),
    "annotations": ("unused", "it repeats the labels in words"),
    **{
        f"{kind}_labels{suffix}": ("unused", "it holds no numbers")
        for kind, suffixes in (("regression", ("", "_T", "_A", "_V")), ("classification", ("",)))
        for suffix in suffixes
    },
}


def _is_one_video(content: Any) -> bool:
    entries = pickled.by_name(content)
    features = [entries[name] for name in _MODALITIES if name in entries]
    known = entries.keys() <= {*_MODALITIES, "text_bert", "align", "config"}
    return known and bool(features) and all(getattr(f, "ndim", 0) == 2 for f in features)


def _numbers(parts: Parts, key: str) -> Array | None:
    column = parts.column(key, missing=np.nan)
    if column is None or any(isinstance(value, str | bytes) for value in column.flat):
        return None
    values = benchmarks.as_matrix(column)[:, 0]
    return None if np.isnan(values).all() else values


def _scores(parts: Parts, uses: dict[str, Use]) -> Labels:
    if (overall := _numbers(parts, "regression_labels")) is None:
        uses["labels"] = LABEL
        return parts.labels("labels")
    uses |= {"regression_labels": LABEL, "labels": ("unused", "regression_labels has the labels")}
    unimodal = {}
    for name in _MODALITIES:
        if (own := _numbers(parts, key := f"regression_labels_{name[0].upper()}")) is not None:
            unimodal[f"sentiment_{name}"], uses[key] = own, LABEL
    metrics = "sims" if unimodal or _SIMS_WIDTHS.items() <= parts.widths.items() else "sentiment"
    labels = benchmarks.sentiment(overall, metrics)
    if unimodal:
        labels += Labels(unimodal, [LabelSet(("sentiment", *unimodal), "regression", metrics)])
    return labels


def _classes(parts: Parts, scores: Array | None, uses: dict[str, Use]) -> Labels:
    """`polarity` is the stored classes where those are MMSA's three, and else the score's sign."""
    key, columns = "classification_labels", {}
    codes = None if scores is None else np.sign(scores) + 1
    if benchmarks.is_first_format(parts.reading):
        uses[key] = ("unused", "the model was trained without it")
    elif (stored := _numbers(parts, key)) is not None:
        seen = set(stored[parts.training & ~np.isnan(stored)])
        three = {2} <= seen <= {0, 1, 2} or (codes is not None and np.array_equal(stored, codes))
        fits = np.isin(stored[~np.isnan(stored)], (0, 1, 2)).all()
        if parts.reading.setdefault("polarities", bool(three and fits)) and fits:
            codes = stored
        else:
            columns["class"] = stored
        uses[key] = LABEL
    elif (names := parts.column(key, missing="")) is not None and any(as_strings(names.flat)):
        columns["class"], uses[key] = as_strings(names.flat), LABEL
    if codes is not None:
        columns["polarity"] = np.select([codes == code for code in range(3)], _POLARITIES, "")
    return Labels(columns, [LabelSet((name,), "classification") for name in columns])


def _token_rows(part: dict[str, Any]) -> tuple[Array, Array]:
    """The ids [N, L] and the attention mask [N, L]."""
    rows = pickled.as_array(part["text_bert"])
    if rows.ndim != 3 or rows.shape[1] < 2 or rows.dtype.kind not in "biuf":
        raise ZooError(
            f"text_bert must hold numbers as [samples, 3, tokens], but it holds {rows.dtype.name} "
            f"with shape {rows.shape}."
        )
    return rows[:, 0], rows[:, 1] > 0


def _tokens(part: dict[str, Any]) -> Modality:
    ids, mask = _token_rows(part)
    if not ((ids[mask] >= 0) & (ids[mask] < 2**31) & (ids[mask] == ids[mask].round())).all():
        raise ZooError("The first row of text_bert must hold token ids, which are whole numbers.")
    return Modality.from_tokens([row[real] for row, real in zip(ids, mask, strict=True)])


class MMSA(Reader):
    """Pickles of MMSA and MMSA-FET, aligned or not: CMU-MOSI, CMU-MOSEI and CH-SIMS.

    Each split holds `text`, `audio`, `vision`, and `regression_labels`, `classification_labels` or
    `labels`. The text's length comes from the attention mask in `text_bert`, never from zeros, and
    in an aligned file it serves all three modalities. Without `text`, the text is the token ids,
    or else `raw_text`. A file with a label for each modality gets the CH-SIMS metrics.
    MMSA-FET's pickle of a single video is read as one sample.
    """

    slow = True

    def __init__(
        self,
        *,
        text: Annotated[
            Literal["features", "tokens", "raw"], "the stored features, `text_bert`, or `raw_text`"
        ] = "features",
    ) -> None:
        self.text = text
        self.cut = self.misfits = 0

    @classmethod
    def recognises(cls, source: Source) -> bool:
        content = pickled.content_of(source)
        in_splits = pickled.has_splits_with(content, lambda keys: bool(keys & OWN_KEYS))
        return in_splits or (bool(source.head) and _is_one_video(content))

    def _text_key(self, keys: set[str], reading: benchmarks.Reading) -> str:
        if self.text != "features":
            if (key := _TEXT_KEYS[self.text]) not in keys:
                raise ZooError(f"There is no `{key}`. Leave out data.text.")
            return key
        first = next((key for key in _TEXT_KEYS.values() if key in keys), "text")
        return str(reading.setdefault("text_key", first))

    def _stated(self, name: str, array: Array, lengths: Any, settled: Settled, mend: bool) -> Array:
        stated = pickled.as_array(lengths).ravel()
        self.cut += int((stated > array.shape[1]).sum())
        stated = stated.clip(max=array.shape[1])
        well_formed = array.ndim == 3 and array.size and stated.shape == array.shape[:1]
        if mend and well_formed and np.isin(stated, np.arange(array.shape[1] + 1)).all():
            return stated_steps(array, stated, settled.sides.get(name))
        return stated  # `unpad` says what is wrong with them

    def _modalities(self, part: dict[str, Any], settled: Settled, source: Source) -> Modalities:
        first_format = benchmarks.is_first_format(source.reading)
        text_key = self._text_key(set(part), source.reading)
        arrays = pickled.arrays_under(part, _MODALITIES)
        lengths = {
            name: self._stated(name, array, part[f"{name}_lengths"], settled, not first_format)
            for name, array in arrays.items()
            if f"{name}_lengths" in part
        }
        by_token = False
        if "text_bert" in part:
            _, mask = _token_rows(part)
            by_token = not lengths and all(a.shape[:2] == mask.shape for a in arrays.values())
            may_align = first_format or source.aligned is not False
            by_token &= source.reading.setdefault("by_token", may_align)
            for name, array in arrays.items():
                if name == "text":
                    lengths[name] = mask
                elif by_token:
                    lengths[name] = mask & array.any(axis=(1, 2)).reshape(-1, 1)
        aligned = False if lengths else settled.aligned
        modalities = unpad(arrays, lengths, aligned=aligned, saved=settled.sides)
        if text_key == "text" or text_key not in part:
            return modalities
        modalities.pop("text", None)
        if text_key == "text_bert":
            return {"text": _tokens(part), **modalities}
        texts = as_strings(part[text_key])
        if by_token and len(texts) == len(mask) and not first_format:
            modalities, misfits = by_word(modalities, texts, mask.shape[1])
            self.misfits += misfits
        return {"text": Modality.from_texts(texts), **modalities}

    def _read_video(self, source: Source, entries: dict[str, Any]) -> Dataset:
        account(source, entries, as_inputs(_MODALITIES))
        steps = pickled.arrays_under(entries, _MODALITIES)
        modalities = {name: Modality.from_sequences([array]) for name, array in steps.items()}
        return Dataset(modalities, ids=np.array([source.path.stem]), layout="MMSA-FET, one video")

    def read(self, source: Source) -> Dataset:
        content = pickled.content_of(source)
        if _is_one_video(content):
            return self._read_video(source, pickled.by_name(content))
        parts = Parts(source, pickled.by_split(content), partial(self._modalities, source=source))
        text_key = self._text_key(set(parts.keys), source.reading)
        uses = _USES | as_inputs(_MODALITIES | {"text": text_key})
        uses |= {f"{name}_lengths": ("role", "lengths") for name in _MODALITIES.keys() & parts.keys}
        labels = _scores(parts, uses)
        labels += _classes(parts, labels.columns.get("sentiment"), uses)
        pickled.account_splits(source, content)
        account(source, parts.keys, uses)
        notes = {
            "sequence(s) were cut short when this file was made.": self.cut,
            "sample(s) keep a step for each token, as their words do not match.": self.misfits,
        }
        return parts.dataset(
            "MMSA-FET pickle" if "config" in pickled.by_name(content) else "MMSA pickle",
            labels,
            "raw_text",
            [f"{count:,} {note}" for note, count in notes.items() if count],
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {"audio": pickled.noise(4, 3, 2), "regression_labels": pickled.noise(4)}
        return pickled.write_example(folder, {"train": part})
