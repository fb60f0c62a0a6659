"""Earlier utterances as a second text, which a network reads beside an utterance."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import torch
from torch import Tensor

from zoo.interfaces import Utterance
from zoo.nn import gather_steps
from zoo_plugins.encoders import hf_networks


def _as_text(dialogue: Sequence[Utterance]) -> str:
    """A line for each earlier utterance, and then the name of whoever speaks now."""
    *earlier, own = dialogue
    lines = [f"{u.speaker}: {u.text}" if u.speaker else u.text for u in earlier]
    return "\n".join([*lines, f"{own.speaker}:"] if own.speaker else lines)


def second_texts(
    tokenizer: Any, dialogues: Sequence[Sequence[Utterance]], budgets: Sequence[int]
) -> list[list[int]]:
    """The latest tokens that fit each budget, between the special tokens of a pair's second."""
    pair, alone = tokenizer.encode("", "a"), tokenizer.encode("")
    plain = [place for place, special in enumerate(pair.special_tokens_mask) if not special]
    shared = sum(takewhile(bool, map(eq, pair.ids, alone.ids)))
    opening = pair.ids[shared : plain[0]]
    closing = pair.ids[plain[-1] + 1 :]
    encodings = tokenizer.encode_batch(list(map(_as_text, dialogues)), add_special_tokens=False)
    found = []
    for encoding, budget in zip(encodings, budgets, strict=True):
        room = budget - len(opening) - len(closing)
        fits = room > 0 and encoding.ids
        found.append([*opening, *encoding.ids[-room:], *closing] if fits else [])
    return found


def is_causal(network: Any) -> bool:
    """Whether a token's state ignores the tokens after it."""
    ids = torch.arange(5, 17).repeat(2, 1)
    ids[1, 6:] = ids[1, :6]
    with hf_networks.trial(network):
        first, second = hf_networks.states(network, ids, ids > 0)[:, :6]
    return bool((first - second).abs().max() <= 1e-5 * first.abs().max())


def context_first(
    read: Callable[[Tensor], Tensor], ids: Tensor, own: Tensor, lengths: Tensor
) -> Tensor:
    """ids [B, T] that begin with `own` [B] tokens → states [B, T, D] that begin with theirs, from
    `read`, which is given the context first"""
    steps, own, lengths = (
        torch.arange(ids.shape[1], device=ids.device),
        own[:, None],
        lengths[:, None],
    )
    turned = torch.where(steps < lengths, (steps + own) % lengths.clamp(min=1), steps)
    back = (steps + lengths - own) * (steps < own)
    return gather_steps(read(ids.gather(1, turned)), back)
