"""Building blocks that respect padding, for built-in and third-party parts alike."""

from zoo.nn.alignment import align, common_lengths, resample
from zoo.nn.attention import Attention, TransformerLayer, sinusoids
from zoo.nn.layers import MaskedBatchNorm, TemporalConv, dense_stack, mlp
from zoo.nn.pooling import gather_steps, last_step, pool, vectors
from zoo.nn.products import outer_product, unit, with_one
from zoo.nn.recurrence import LSTMBank, Recurrent, reverse, scan

__all__ = [
    "Attention",
    "LSTMBank",
    "MaskedBatchNorm",
    "Recurrent",
    "TemporalConv",
    "TransformerLayer",
    "align",
    "common_lengths",
    "dense_stack",
    "gather_steps",
    "last_step",
    "mlp",
    "outer_product",
    "pool",
    "resample",
    "reverse",
    "scan",
    "sinusoids",
    "unit",
    "vectors",
    "with_one",
]
