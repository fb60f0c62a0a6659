"""What there is to try, which is data in the registries."""

from typing import Annotated, Any, Literal

from pydantic import Field

from zoo.config import Count, Named
from zoo.options import Rate, Schema, validate
from zoo.plugins.catalog import Catalog

Stage = Literal["first", "subsets", "later", "refining"]


class Candidate(Schema):
    """`model` is a registry name, by default the default model, and `settings` are dotted keys.

    `text` says whether it gets a text `raw`, or as `frozen` features. One that is of use only
    `whole` is never cut short, and none starts with fewer than `min_seconds` left.
    """

    model: str | None = None
    settings: dict[str, Any] = Field(default={})
    stage: Literal["first", "later"] = "later"
    simple: bool = False
    text: Literal["frozen", "raw"] = "frozen"
    needs: list[Literal["text", "several", "sequence", "conversation"]] = Field(default=[])
    whole: bool = False
    min_seconds: Annotated[float, Field(ge=0)] = 0


class Policy(Schema):
    """The registry's `auto`, which explains these."""

    folds: Annotated[int, Field(ge=2, le=8)]
    small_validation: Annotated[int, Field(ge=0)]
    extraction_share: Rate
    extractors: dict[str, list[Named]]
    patience: Count
    most_refinements: Annotated[int, Field(ge=0, le=99)]


def policy_of(catalog: Catalog) -> Policy:
    return validate(Policy, catalog.default("auto"), "the registry's auto")


def candidates_of(catalog: Catalog) -> dict[str, Candidate]:
    """The default `portfolio`, then each `portfolio/NAME` that a plugin adds."""
    keys = sorted(key for key in catalog.names("default") if key.partition("/")[0] == "portfolio")
    return {
        name: validate(Candidate, own, f"the registry's {key}.{name}")
        for key in keys
        for name, own in catalog.default(key).items()
    }
