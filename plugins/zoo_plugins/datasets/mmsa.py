from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, as_strings, unpad
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.benchmarks import Labels
from zoo_plugins.datasets.splits import Modalities, Parts

_MODALITIES = {name: name for name in ("text", "audio", "vision")}
_OWN_KEYS = {"regression_labels", "text_bert", "audio_lengths", "vision_lengths"}
_SIMS_WIDTHS = {"audio": 33, "vision": 709}


def _is_one_video(content: Any) -> bool:
    entries = pickled.by_name(content)
    features = [entries[name] for name in _MODALITIES if name in entries]
    known = entries.keys() <= {*_MODALITIES, "text_bert", "align", "config"}
    return known and bool(features) and all(getattr(f, "ndim", 0) == 2 for f in features)


def _labels(parts: Parts) -> Labels:
    def numbers(key: str) -> Array | None:
        column = parts.column(key, missing=np.nan)
        if column is None or column.dtype.kind in "US":
            return None
        values = benchmarks.as_matrix(column)[:, 0]
        return None if np.isnan(values).all() else values

    if (overall := numbers("regression_labels")) is None:
        return Labels()
    own = {
        f"sentiment_{name}": numbers(f"regression_labels_{name[0].upper()}") for name in _MODALITIES
    }
    unimodal = {name: values for name, values in own.items() if values is not None}
    widths = {name: modality.width for name, modality in parts.modalities.items()}
    metrics = "sims" if unimodal or _SIMS_WIDTHS.items() <= widths.items() else "sentiment"
    labels = benchmarks.sentiment(overall, metrics)
    if unimodal:
        labels += Labels(unimodal, [LabelSet(("sentiment", *unimodal), "regression", metrics)])
    polarity = np.select(
        [overall < 0, overall > 0, overall == 0], ["negative", "positive", "neutral"], ""
    )
    return labels + Labels({"polarity": polarity}, [LabelSet(("polarity",), "classification")])


class MMSA(Reader):
    """Pickles of MMSA and MMSA-FET, aligned or not: CMU-MOSI, CMU-MOSEI and CH-SIMS.

    Each split holds `text`, `audio`, `vision` and `regression_labels`. The text's length comes
    from the attention mask in `text_bert`, never from zeros, and in an aligned file it serves
    all three modalities. A file with a label for each modality gets the CH-SIMS metrics.
    MMSA-FET's pickle of a single video is read as one sample.
    """

    slow = True

    def __init__(
        self,
        *,
        text: Annotated[
            Literal["features", "raw"], "the stored features, or `raw_text`"
        ] = "features",
    ) -> None:
        self.text = text
        self.cut = 0

    @classmethod
    def recognises(cls, source: Source) -> bool:
        content = pickled.content_of(source)
        in_splits = pickled.has_splits_with(
            content, lambda keys: bool(keys & _OWN_KEYS) and "labels" not in keys
        )
        return in_splits or (bool(source.head) and _is_one_video(content))

    def _modalities(self, part: dict[str, Any], aligned: bool | None) -> Modalities:
        arrays, lengths = pickled.arrays_under(part, _MODALITIES), {}
        for name, array in arrays.items():
            if f"{name}_lengths" in part:
                stated = np.asarray(part[f"{name}_lengths"]).ravel()
                self.cut += int((stated > array.shape[1]).sum())
                lengths[name] = stated.clip(max=array.shape[1])
        if "text_bert" in part:
            mask = np.asarray(part["text_bert"])[:, 1] > 0
            one_axis = not lengths and all(a.shape[:2] == mask.shape for a in arrays.values())
            for name, array in arrays.items():
                if name == "text":
                    lengths[name] = mask
                elif one_axis:
                    lengths[name] = mask & array.any(axis=(1, 2)).reshape(-1, 1)
        modalities = unpad(arrays, lengths, aligned=False if lengths else aligned)
        if self.text == "features":
            return modalities
        if "raw_text" not in part:
            raise ZooError("There is no `raw_text`. Leave out data.text.")
        modalities.pop("text", None)
        return {"text": Modality.from_texts(as_strings(part["raw_text"])), **modalities}

    def read(self, source: Source) -> Dataset:
        content = pickled.content_of(source)
        if _is_one_video(content):
            steps = pickled.arrays_under(pickled.by_name(content), _MODALITIES)
            modalities = {name: Modality.from_sequences([array]) for name, array in steps.items()}
            return Dataset(
                modalities, ids=np.array([source.path.stem]), layout="MMSA-FET, one video"
            )
        parts = Parts(pickled.by_split(content), self._modalities, source.aligned)
        return parts.dataset(
            "MMSA-FET pickle" if "config" in pickled.by_name(content) else "MMSA pickle",
            _labels(parts),
            parts.column("id"),
            [f"{self.cut:,} sequence(s) were cut short when this file was made."]
            if self.cut
            else [],
            transcripts=parts.column("raw_text", missing=""),
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {"audio": pickled.noise(4, 3, 2), "regression_labels": pickled.noise(4)}
        return pickled.write_example(folder, {"train": part})
