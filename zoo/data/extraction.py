"""From a data set's raw modalities to features: which extractor each gets, and its result."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from zoo.config import Choice, DataConfig
from zoo.config.layering import as_choice, merge
from zoo.data.dataset import Dataset
from zoo.data.extracting import Item, Outcome, fill_cache, remote, run_here
from zoo.data.extractor import Extractor, Features
from zoo.data.feature_cache import FeatureCache
from zoo.data.media import content_digest
from zoo.data.modality import MEDIA_KINDS, Extraction, Modality
from zoo.data.scratch import spooled
from zoo.errors import ZooError, listing, unknown
from zoo.io.arrays import Array
from zoo.options import fill_options
from zoo.plugins.catalog import Catalog

SPOKEN = "text"
"""The modality that `data.transcribe` adds."""

_RAW_KINDS = (*MEDIA_KINDS, "raw_text")

# The experiments of a study share each result.
_extracted: WeakKeyDictionary[Modality, dict[str, tuple[Modality, list[str]]]] = WeakKeyDictionary()


def over_words(features: Features, words: Features) -> Features:
    """One step for each word: the mean of the steps that overlap it, or else the nearest."""
    if features.times is None or words.times is None or isinstance(features.values, str):
        return features
    (starts, ends), steps = features.times.T, []
    for start, end in words.times:
        overlaps = np.minimum(ends, end) - np.maximum(starts, start)
        chosen = overlaps > 1e-6 if overlaps.max() > 1e-6 else [overlaps.argmax()]
        steps.append(features.values[chosen].mean(axis=0))
    return Features(np.stack(steps), words.times) if steps else features


def _gathered(found: Iterable[Features | None], extraction: Extraction) -> Modality:
    lengths, texts, forms = [], [], set()

    def arrays() -> Iterator[Array]:
        for features in found:
            values = features.values if features else ""
            if isinstance(values, str):
                texts.append(values)
                lengths.append(0)
            else:
                forms.add((values.ndim, values.shape[-1]))
                lengths.append(len(np.atleast_2d(values)) if values.size else 0)
                yield values

    flat = spooled(arrays())
    if not forms:
        return replace(Modality.from_texts(texts), extraction=extraction)
    axes, widths = map(set, zip(*forms, strict=True))
    if len(widths) > 1 or not axes <= {1, 2}:
        raise ZooError(
            f"The extractor {extraction.choice['name']} gives features of several shapes."
        )
    steps = flat.reshape(-1, widths.pop())
    # A still image among videos is one step.
    return Modality(
        "sequence" if 2 in axes else "vector", steps, np.array(lengths), extraction=extraction
    )


class Extractors:
    """Builds each extractor once, so that modalities with one choice share its backbone."""

    def __init__(self, catalog: Catalog, device: str = "auto") -> None:
        self.catalog, self.device = catalog, device
        self._built: dict[str, Extractor] = {}

    def build(self, choice: Choice) -> Extractor:
        if (key := json.dumps(choice, sort_keys=True)) not in self._built:
            options = dict(choice)
            extractor = self.catalog.load("extractor", options.pop("name"))
            self._built[key] = extractor(**fill_options(extractor, options, "data.extractors"))
        return self._built[key]

    def _chosen(self, name: str, kind: str, choice: Choice) -> Extraction:
        where, options = f"data.extractors.{name}", dict(choice)
        chosen = self.catalog.spelling("extractor", str(options.pop("name", "")))
        if kind not in (extractor := self.catalog.load("extractor", chosen)).reads:
            raise ZooError(
                f"{name} is {kind.replace('_', ' ')}, which the extractor {chosen!r} does not "
                "read. See `zoo list extractors`."
            )
        # Twice, so that a default has the form that it has when given: 10.0 and not 10.
        options = fill_options(extractor, fill_options(extractor, options, where), where)
        filled = {"name": chosen, **options}
        return Extraction(name, kind, filled, self.build(filled).weights())

    def plan(self, whole: Dataset, config: DataConfig) -> dict[str, Extraction]:
        """For training: by modality, its own choice over that for its kind, over the default."""
        raw = {
            n: m.kind
            for n, m in whole.modalities.items()
            if m.kind in _RAW_KINDS and not m.extraction
        }
        known = [*whole.modalities, *_RAW_KINDS, *[SPOKEN] * config.transcribe]
        for key in config.extractors:
            if key.partition("/")[0] not in known:
                raise unknown("modality or kind in data.extractors:", key, known)

        def choice(default: str, *keys: str) -> Choice:
            found = as_choice(self.catalog.default("extractors").get(default))
            for key in keys:
                found = merge(found, as_choice(config.extractors.get(key)))
            return dict(found)

        words, spoken = None, whole.modalities.get(SPOKEN)
        if config.transcribe and not (spoken and spoken.extraction):
            sounds = [name for name, kind in raw.items() if kind == "sound"]
            if len(sounds) != 1 or spoken:
                raise ZooError(
                    f"data.transcribe needs one modality of sound and none named {SPOKEN}, but "
                    f"there are {listing(whole.modalities)}. Leave some out with --ignore."
                )
            words = replace(
                self._chosen(SPOKEN, "sound", choice("speech", SPOKEN)), source=sounds[0]
            )
        plan = {SPOKEN: words} if words else {}
        for name, kind in raw.items():
            if own := name in (config.modalities or raw) and choice(
                kind, kind, f"{kind}/{name}", name
            ):
                timed = words if kind in ("sound", "video") else None
                plan[name] = replace(self._chosen(name, kind, dict(own)), words=timed)
        return {name: own for name, own in plan.items() if name in (config.modalities or plan)}

    def as_saved(self, name: str, saved: Extraction, asked: Mapping[str, Choice]) -> Extraction:
        """For new data. The user may say where the weights are now, but they must be the same."""
        choice = saved.choice
        for key in (saved.kind, name):
            choice = merge(choice, as_choice(asked.get(key)))
        now = self._chosen(name, saved.kind, choice)
        locators = self.build(now.choice).locators if saved.weights else ()
        if changed := [
            k for k, v in saved.choice.items() if now.choice.get(k) != v and k not in locators
        ]:
            raise ZooError(
                f"The model's features of {name} need the extractor's {listing(changed)} as "
                "in training."
            )
        if now.weights != saved.weights:
            raise ZooError(
                f"The model's features of {name} are from the weights {saved.weights:.40}, "
                f"but {listing(now.choice[k] for k in locators if k in now.choice)} now has "
                f"{now.weights:.40}. Point data.extractors.{name} at a copy of the old ones."
            )
        words = saved.words and self.as_saved(SPOKEN, saved.words, asked)
        return replace(saved, choice=now.choice, words=words)

    def _cached(
        self, raw: Modality, extraction: Extraction
    ) -> tuple[Iterable[Features | None], list[str]]:
        """Each sample's features, lazily from the cache, and a word on each unusable file."""
        extractor, is_text = self.build(extraction.choice), raw.kind == "raw_text"
        prototype = self.catalog.prototypes.get(("extractor", extraction.choice["name"]))
        cache = FeatureCache(extractor, extraction, prototype.fingerprint if prototype else "")
        digests = [
            sha256(v.encode(errors="replace")).hexdigest() if is_text else content_digest(v)
            for v in raw.values
        ]
        items: dict[str, Item] = {
            d: v if is_text else Path(v) for d, v in zip(digests, raw.values, strict=True) if d
        }

        def run(missing: Sequence[Item]) -> Iterator[Outcome]:
            if (cluster := remote.get()) and not prototype:
                return cluster(extraction, missing, self.device)
            return run_here(extractor, missing, self.device)

        problems = fill_cache(extraction.source, cache, items, run)
        faults = [
            f"{Path(value).name}: {problems[digest] if digest else 'there is no such file'}"
            for digest, value in zip(digests, raw.values, strict=True)
            if not digest or digest in problems
        ]
        if 2 * len(faults) > len(digests):
            raise ZooError(
                f"{len(faults):,} of the {len(digests):,} files of {extraction.source} cannot be "
                f"used ({'; '.join(faults[:3])}). The first is {raw.values[0]}."
            )
        by_row: Array = np.full(len(raw), None, dtype=object)
        by_row[raw.lengths > 0] = [None if digest in problems else digest for digest in digests]
        return (cache[digest] if digest else None for digest in by_row), faults

    def _modality(self, whole: Dataset, extraction: Extraction) -> tuple[Modality, list[str]]:
        raw = whole.modalities[extraction.source]
        done = _extracted.setdefault(raw, {})
        if (key := json.dumps(asdict(extraction))) not in done:
            found, faults = self._cached(raw, extraction)
            if extraction.words and extraction.words.source in whole.modalities:
                sound = whole.modalities[extraction.words.source]
                spoken, _ = self._cached(sound, extraction.words)
                found = (
                    over_words(f, w) if f and w else f for f, w in zip(found, spoken, strict=True)
                )
            done[key] = _gathered(found, extraction), faults
        return done[key]

    def apply(self, whole: Dataset, plan: Mapping[str, Extraction]) -> Dataset:
        """The data with features in place of the planned modalities, and notes on bad files."""
        changed, notes = {}, list(whole.notes)
        for name, extraction in plan.items():
            changed[name], faults = self._modality(whole, extraction)
            if faults:
                examples = "; ".join(faults[:3]) + "; …" * (len(faults) > 3)
                notes.append(f"{name} is absent for {len(faults):,} file(s) ({examples}).")
        found = whole.with_modalities(changed, notes=notes)
        if SPOKEN in changed:  # it comes first, as a text does in any reader
            found = replace(found, modalities={SPOKEN: changed[SPOKEN], **found.modalities})
        return found


def extracted(
    whole: Dataset, config: DataConfig, catalog: Catalog, device: str = "auto"
) -> Dataset:
    """For training. A modality that turns out to be empty, as the sound of silent videos, goes."""
    needed = (
        config.extractors
        or config.transcribe
        or any(m.kind in MEDIA_KINDS for m in whole.modalities.values())
    )
    extractors = Extractors(catalog, device)
    plan = extractors.plan(whole, config) if needed else {}
    found = extractors.apply(whole, plan)
    empty = [name for name in plan if not found.modalities[name].lengths.any()]
    if not empty:
        return found
    lack = f"None of the files gives any {listing(empty)}."
    if config.modalities or len(empty) == len(found.modalities):
        raise ZooError(lack)
    kept = found.with_inputs([name for name in found.modalities if name not in empty])
    return replace(kept, notes=[*kept.notes, lack])
