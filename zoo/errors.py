"""The error that a user's mistake raises, the warning, and helpers that word them."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class ZooError(Exception):
    """A mistake that the user can fix. The message names the cause and the remedy."""


class ZooWarning(UserWarning):
    """Something that was left out or replaced, which a user should know of."""


# Python shows a warning once for each line of code, but each call may concern other data.
warnings.filterwarnings("always", category=ZooWarning, append=True)


def warn(message: str) -> None:
    """Issue a `ZooWarning` from the line that called zoo."""
    frame, level = sys._getframe(), 1
    ours = ("zoo", "zoo_plugins", "contextlib", "functools")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ZooWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 20) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item)[:80] for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest or "none"


def unknown(what: str, name: object, known: Iterable[str], note: str = "") -> ZooError:
    """The error for a name that is not among `known`, with the nearest match."""
    choices = {choice.lower(): choice for choice in known}
    shown = str(name)[:200]
    nearest = get_close_matches(shown.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {choices[nearest[0]]!r}?" if nearest else ""
    return ZooError(f"Unknown {what} {shown!r}.{hint} Choices: {listing(choices.values())}.{note}")


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ZooError(
            f"{purpose} needs the package {module}. Install the extra `{extra}`: in the fusion-zoo "
            f'folder, run pip install ".[{extra}]"'
        ) from error
