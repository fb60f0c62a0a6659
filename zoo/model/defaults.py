"""The parts of a model that its config leaves open, chosen for the data."""

from functools import reduce
from typing import Any

import numpy as np
import torch

from zoo.config import Choice, ModelConfig, TurnsConfig
from zoo.config.layering import as_choice, merge
from zoo.data.dataset import Dataset
from zoo.data.signals import only_signals
from zoo.errors import ZooError, unknown, warn
from zoo.interfaces import FittedFusion, Stream
from zoo.io.arrays import Array
from zoo.model.budget import Budget
from zoo.model.parts import build_part, fill_choice, seeded
from zoo.plugins.catalog import Catalog
from zoo.tasks import Joint, Target
from zoo.tasks.labels import has_label

_ANY_WIDTH = 48


def _fill_encoders(
    model: ModelConfig, dataset: Dataset, rows: Array, catalog: Catalog
) -> dict[str, Choice]:
    standard, pool = catalog.default("encoders"), model.adapter.pool
    for key in model.default_encoders:
        if key.partition("/")[0] not in standard:
            raise unknown("kind of input in model.default_encoders:", key, standard)
    takes_steps = catalog.load("fusion", model.fusion["name"]).takes != "vectors"
    for_signals = standard.get("signal") or model.default_encoders.get("signal")
    signals = bool(for_signals) and only_signals(dataset.modalities.values(), rows)
    encoders = {}
    for name, modality in dataset.modalities.items():
        kind, choice = modality.kind, Choice()
        needs_steps = takes_steps or (name in pool if isinstance(pool, dict) else pool != "auto")
        stepwise = catalog.default("stepwise_encoders") if needs_steps else {}
        for layer in (standard, stepwise, model.default_encoders):
            for key in (kind, *["signal"] * (signals and kind == "sequence"), f"{kind}/{name}"):
                choice = merge(choice, as_choice(layer.get(key)))
        choice = merge(choice, model.encoders.get(name, {}))
        encoders[name] = fill_choice("encoder", choice, f"model.encoders.{name}", catalog)
    return encoders


def _check_modality_names(model: ModelConfig, known: list[str]) -> None:
    pool, anchor = model.adapter.pool, model.adapter.anchor
    mentions = {
        "encoders": list(model.encoders),
        "adapter.pool": list(pool) if isinstance(pool, dict) else [],
        "adapter.anchor": [anchor] if anchor else [],
    }
    for where, names in mentions.items():
        for name in names:
            if name not in known:
                raise unknown(f"modality in model.{where}:", name, known)


def _anchor(model: ModelConfig, dataset: Dataset, aligns: bool, catalog: Catalog) -> str:
    """`text`, another text or the first sequence, whose encoder keeps its steps."""
    if model.adapter.anchor in dataset.modalities:
        return str(model.adapter.anchor)

    def keeps_steps(name: str) -> bool:
        choice, modality = model.encoders[name], dataset.modalities[name]
        encoder = catalog.load("encoder", choice["name"])
        if modality.kind in encoder.reads and (modality.numeric or aligns):  # options may decide
            with seeded(0), Budget.for_training():
                encoder = build_part("encoder", choice, (modality.width,), catalog)
        return not encoder.pools

    sequences = [name for name, m in dataset.modalities.items() if m.kind != "vector"]
    candidates = sorted(
        sequences,
        key=lambda n: (n != "text", not aligns or dataset.modalities[n].kind != "raw_text"),
    )
    return next(filter(keeps_steps, candidates), next(iter(dataset.modalities)))


def _keeps_turns(choice: Choice, count: int, catalog: Catalog) -> bool:
    if "sequence" not in catalog.load("encoder", choice["name"]).reads:
        return False
    with seeded(0), Budget.for_training():
        encoder = build_part("encoder", choice, (_ANY_WIDTH,), catalog).eval()
    with torch.no_grad():
        lengths = encoder(Stream.of(torch.zeros(1, count, _ANY_WIDTH))).lengths
    return not encoder.pools and int(lengths) == count


def _fill_context(model: ModelConfig, dataset: Dataset, catalog: Catalog) -> dict[str, Any]:
    turns, fusion = model.turns, model.fusion["name"]
    if model.context and issubclass(catalog.load("fusion", fusion), FittedFusion):
        warn(f"{fusion} is fitted in one go, and so without model.context.")
    elif model.context:
        choice = fill_choice("encoder", model.context, "model.context", catalog)
        later = turns.earlier if choice.get("bidirectional") else 0
        later = later if turns.later is None else turns.later
        if not _keeps_turns(choice, turns.earlier + 1 + later, catalog):
            raise ZooError(
                f"model.context needs an encoder of sequences that keeps every step, which "
                f"{choice['name']!r} is not. `zoo list encoders` shows the others."
            )
        settled = {"later": later, "speakers": turns.speakers and any(dataset.turns.speakers)}
        return {"context": choice, "turns": turns.model_copy(update=settled)}
    elif turns != TurnsConfig():
        warn("model.turns has no effect without model.context.")
    return {"context": {}, "turns": TurnsConfig()}


def _is_skewed(target: Target, dataset: Dataset, rows: Array) -> bool:
    """Whether it is an amount, of which a twentieth of the rows have over four times the median."""
    if target.task != "regression":
        return False
    columns = dataset.labels_for(target, rows)
    labels = target.decode(target.encode(dataset.labels_for(target, rows[has_label(columns)])))
    least, median, high = np.quantile(labels, [0, 0.5, 0.95], axis=0)
    return bool(((least >= 0) & (median > 0) & (high > 4 * median)).all())


def _fill_heads(
    model: ModelConfig, target: Target, dataset: Dataset, rows: Array, catalog: Catalog
) -> dict[str, Any]:
    def fill(own: Target, where: str) -> Choice:
        asked = model.head, model.heads.get(own.names[0], {})
        kind = "skewed" if not any(asked) and _is_skewed(own, dataset, rows) else own.task
        choice = reduce(merge, asked, as_choice(catalog.default("heads")[kind]))
        return fill_choice("head", choice, where, catalog)

    if not isinstance(target, Joint):
        return {"head": fill(target, "model.head"), "heads": {}}
    heads = {part.names[0]: fill(part, f"model.heads.{part.names[0]}") for part in target.parts}
    return {"head": {}, "heads": heads}


def default_monitor(model: ModelConfig, target: Target, catalog: Catalog) -> str:
    """The heads' own, if they agree. With a rare class, accuracy rewards ignoring it, and the loss
    keeps probabilities honest."""
    monitors = {catalog.load("head", head["name"]).monitor for head in model.head_choices}
    rare = monitors == {"accuracy"} and target.decision is not None
    return "loss" if rare or len(monitors) > 1 else str(monitors.pop())


def fill_model(
    model: ModelConfig, dataset: Dataset, rows: Array, target: Target, catalog: Catalog
) -> ModelConfig:
    """With every part named, and every option written out. `rows` are those of training."""
    _check_modality_names(model, list({**dataset.whole.modalities, **dataset.modalities}))
    parts = {
        "encoders": _fill_encoders(model, dataset, rows, catalog),
        "default_encoders": {},
        "fusion": fill_choice("fusion", model.fusion, "model.fusion", catalog),
        **_fill_context(model, dataset, catalog),
        **_fill_heads(model, target, dataset, rows, catalog),
    }
    model = model.model_copy(update=parts)
    aligns = catalog.load("fusion", model.fusion["name"]).takes == "aligned"
    adapter = model.adapter.model_copy(update={"anchor": _anchor(model, dataset, aligns, catalog)})
    return model.model_copy(update={"adapter": adapter})
