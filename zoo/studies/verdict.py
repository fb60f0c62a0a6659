"""What a comparison has found, in words."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from zoo.errors import listing

Finding = Literal[
    "best on valid",
    "worse",
    "better",
    "within noise",
    "too few seeds or groups to tell",
    "not tested",
    "failed",
]
"""How a row stands against the one that is best on validation."""

_CLAUSES: dict[Finding, str] = {
    "better": "It is behind {} on test.",
    "worse": "It is ahead of {} on test.",
    "within noise": "It cannot be told from {}.",
    "too few seeds or groups to tell": "There are too few seeds or groups to tell it from {}.",
    "not tested": "It is not tested against {}, whose test rows or labels differ.",
    "failed": "{} failed.",
}


def finding_of(name: str, pair: Mapping[str, Any] | None) -> Finding:
    """Of a finished row on the best one's test set. With one seed or group, it has no `pair`."""
    if pair is None or pair["too_few"]:
        return "too few seeds or groups to tell"
    if not pair["significant"]:
        return "within noise"
    return "worse" if pair["worse"] == name else "better"


def verdict(findings: Mapping[str, Finding | None]) -> tuple[str | None, str]:
    """The winner, if there is one, and a few sentences that account for every row."""
    names: dict[Finding | None, list[str]] = {}
    for name, finding in findings.items():
        names.setdefault(finding, []).append(name)
    if "best on valid" not in names:
        return None, "No model finished."
    (best,) = names.pop("best on valid")
    if not names:
        return None, f"{best} is the only row, so nothing is compared."
    if names.keys() == {"worse"}:
        return best, f"{best} is best on validation, and ahead of every other row on test."
    clauses = [text.format(listing(names[key])) for key, text in _CLAUSES.items() if key in names]
    return None, " ".join([f"No winner: {best} is best on validation.", *clauses])


def simple_verdict(
    findings: Mapping[str, Finding | None],
    scores: Mapping[str, float],
    simple: Sequence[str],
    models: Sequence[str],
) -> str | None:
    """A sentence, if one of the `simple` baselines is as good as the best of the `models`.
    `scores` are the finished rows' on test, where higher is better."""
    best = next((name for name, found in findings.items() if found == "best on valid"), None)
    tested = [name for name in scores if findings[name] != "not tested"]
    simple, models = ([name for name in own if name in tested] for own in (simple, models))
    if best is None or not models or any(findings[name] == "better" for name in models):
        return None
    if best in simple:
        if all(findings[name] == "worse" for name in models):
            return f"The simple baseline {best} beats every model here."
        return f"The simple baseline {best} will do: no model here is shown to be better."
    for name in sorted(simple, key=lambda name: -scores[name]):
        if findings[name] == "better":
            return f"The simple baseline {name} beats {best}."
        if findings[name] == "within noise":
            return f"The simple baseline {name} is as good as {best}, within noise."
        if scores[name] >= scores[best]:
            return f"The simple baseline {name} scores at least as well as {best} on test."
    return None
