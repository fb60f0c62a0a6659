"""Names of columns and keys, as people spell them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

_LABEL_WORDS = (
    "labels?|gold|truth|groundtruth|ratings?|raters?|annotators?|annotations?|judges?|"
    "preds?|predictions?|predicted|sentiment"
)
_COMMON_WORDS = "targets?|class(es)?|scores?|votes?|folds?"
_LABEL = re.compile(
    rf"(^|[_.])({_LABEL_WORDS})([_.\d]|$)|^({_COMMON_WORDS})([_.\d]|$)|"
    r"^y_?(true|hat|onehot|one_hot|train|val|valid|test)"
)
_SUSPECT = re.compile(rf"(^|[_.])({_COMMON_WORDS}|y)([_.\d]|$)")


@lru_cache(maxsize=2**17)
def name_key(name: str) -> str:
    """`Sample ID` and `sampleId` both become `sample_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip(" \t\xa0\ufeff#"))
    return re.sub(r"[\s-]+", "_", spaced).lower()


def names_a_label(name: str) -> bool:
    """Whether it is a name such as `rater_1` or `score_2`, which is input only on request."""
    return bool(_LABEL.search(name_key(name)))


def may_name_a_label(name: str) -> bool:
    """Whether it is a name such as `y` or `face_score`, which features have too."""
    return bool(_SUSPECT.search(name_key(name)))


def find_names(wanted: Sequence[str], given: Sequence[str]) -> list[int | None]:
    """Where each of `wanted` is in `given`: as typed, or else the one spelling like it."""
    exact, taken = {name: k for k, name in enumerate(given)}, set(wanted)
    alike: dict[str, list[int]] = defaultdict(list)
    for k, name in enumerate(given):
        if name not in taken:
            alike[name_key(name)].append(k)

    def find(name: str) -> int | None:
        if name in exact:
            return exact[name]
        found = alike.pop(name_key(name), [])
        return found[0] if len(found) == 1 else None

    return list(map(find, wanted))


def _one_slip_apart(first: str, second: str) -> bool:
    """One letter added, lost or replaced, or two neighbours swapped."""
    if abs(len(first) - len(second)) > 1:
        return False
    start = next((k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if start is None:
        return abs(len(first) - len(second)) == 1
    a, b = first[start:], second[start:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def misspelling(
    role_names: Iterable[str], names: Iterable[str], fits: Callable[[str], bool] = bool
) -> str | None:
    """The first of `names` that is one slip from a role's name. Short names prove nothing."""
    long_names = [role for role in role_names if len(role) >= 5]
    for name in names:
        key = name_key(name)
        near = not key[-1:].isdigit() and any(_one_slip_apart(key, role) for role in long_names)
        if near and fits(name):
            return name
    return None
