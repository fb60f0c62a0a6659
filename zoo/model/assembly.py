"""Building the modules that a filled config names, with every width inferred."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from zoo.config import Choice, Config
from zoo.data.schema import DataSchema
from zoo.errors import ZooError
from zoo.interfaces import Encoder, FittedFusion, Wiring
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.context import Context
from zoo.model.direct import direct_head
from zoo.model.parts import build_head, build_part, building, seeded
from zoo.nn.precision import without_denormals
from zoo.plugins import Kind
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target


def assemble(
    config: Config,
    schema: DataSchema,
    target: Target,
    catalog: Catalog,
    budget: Budget,
    assets: Mapping[str, Mapping[str, str]],
) -> Model:
    """Build the parts that a filled config names, with any `assets` that they saved."""

    def part(kind: Kind, place: str, choice: Choice, *arguments: Any) -> Any:
        saved = (assets[place],) if place in assets else ()
        return build_part(kind, choice, arguments + saved, catalog)

    inputs, over_turns = schema.inputs, config.model.context
    with without_denormals(), seeded(config.train.seed), budget:
        encoders: dict[str, Encoder] = {}
        for name, spec in inputs.items():
            choice = config.model.encoders[name]
            if spec.kind not in catalog.load("encoder", choice["name"]).reads:
                raise ZooError(
                    f"{name} is {spec}, which the encoder {choice['name']!r} does not read. "
                    f"Leave its encoder out to get a fitting one, or see `zoo list encoders`."
                )
            alike = [n for n in encoders if (config.model.encoders[n], inputs[n]) == (choice, spec)]
            sibling = (
                encoders[alike[0]].sibling() if alike and config.model.share_backbones else None
            )
            encoders[name] = (
                part("encoder", f"encoders.{name}", choice, spec.width)
                if sibling is None
                else sibling
            )
        widths = {name: encoder.out_width for name, encoder in encoders.items()}
        fusion = part("fusion", "fusion", config.model.fusion, widths)
        new_head = partial(build_head, config, target=target, catalog=catalog)
        kinds = {name: (spec.kind, spec.width) for name, spec in inputs.items()}
        wiring = Wiring(encoders, target, new_head, inputs=kinds, has_context=bool(over_turns))
        with building("fusion", config.model.fusion["name"], catalog):
            fusion.connect(wiring)
        context = None
        if over_turns:
            encoder = part("encoder", "context", over_turns, fusion.out_width)
            parts = list(widths.values()) if fusion.concatenates else [fusion.out_width]
            with building("encoder", over_turns["name"], catalog):
                context = Context(encoder, parts, config.model.turns)
        head = build_head(
            config, (context or fusion).out_width, target, catalog, assets.get("head")
        )
        head = direct_head(head, target) if isinstance(fusion, FittedFusion) else head
        return Model(config, schema, encoders, fusion, head, catalog, context)
