from pathlib import Path
from typing import Any

from zoo.data import Dataset, Reader, Source, unpad
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, mmsa, pickled
from zoo_plugins.datasets.accounting import ID, LABEL, TRANSCRIPT, account, as_inputs
from zoo_plugins.datasets.splits import Modalities, Parts, Settled

_MODALITIES = {name: name for name in ("text", "audio", "vision")}
_USES = as_inputs(_MODALITIES) | {"labels": LABEL, "id": ID, "raw_text": TRANSCRIPT}


def _modalities(part: dict[str, Any], settled: Settled) -> Modalities:
    arrays = pickled.arrays_under(part, _MODALITIES)
    return unpad(arrays, usual="front", aligned=settled.aligned, saved=settled.sides)


def _keys_of_mmsa(source: Source, keys: set[str]) -> set[str]:
    return set() if benchmarks.is_first_format(source.reading) else keys & mmsa.OWN_KEYS


class MulT(Reader):
    """Pickles of MulT and MultiBench: CMU-MOSI, CMU-MOSEI, IEMOCAP, MUStARD and UR-FUNNY.

    Each split holds `text`, `audio` and `vision`, padded at the front, and `labels`. Labels of
    shape [N, 4, 2] are IEMOCAP's four emotions, and seven columns are MOSEI's sentiment and
    emotions. Sarcasm and humour are 1 against 0 or -1.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        def fits(keys: set[str]) -> bool:
            return (
                bool(keys & _MODALITIES.keys())
                and ("labels" in keys or keys <= {*_MODALITIES, "id", "raw_text"})
                and not _keys_of_mmsa(source, keys)
            )

        return pickled.has_splits_with(pickled.content_of(source), fits)

    def read(self, source: Source) -> Dataset:
        content = pickled.content_of(source)
        parts = Parts(source, pickled.by_split(content), _modalities, usual="front")
        if foreign := _keys_of_mmsa(source, set(parts.keys)):
            raise ZooError(
                f"It has MMSA's {listing(sorted(foreign))}, which this layout would ignore. "
                "Pass --set data.reader=mmsa-pickle."
            )
        pickled.account_splits(source, content)
        account(source, parts.keys, _USES)
        return parts.dataset("MulT or MultiBench pickle", parts.labels("labels"), "raw_text")

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {"audio": pickled.noise(4, 3, 2), "labels": pickled.noise(4, 1, 1)}
        return pickled.write_example(folder, {"train": part})
