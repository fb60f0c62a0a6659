"""Building blocks that respect padding, for built-in and third-party parts alike."""

from zoo.nn.alignment import align, common_lengths, resample, shorten
from zoo.nn.attention import (
    Attention,
    TransformerLayer,
    attend,
    check_heads,
    sinusoids,
    visible_steps,
)
from zoo.nn.bfloat16 import fast_at_bfloat16, in_bfloat16, keeps_float32
from zoo.nn.convolution import TemporalConv
from zoo.nn.dropout import Dropout
from zoo.nn.layers import MaskedBatchNorm, dense_stack, mlp, readout
from zoo.nn.pooling import gather_steps, last_step, pool, vectors
from zoo.nn.precision import quick_products
from zoo.nn.products import (
    FactorProduct,
    TensorReadout,
    outer_product,
    unit,
    with_one,
)
from zoo.nn.recurrence import LSTMBank, Recurrent, reverse
from zoo.nn.scanning import scan

__all__ = [
    "Attention",
    "Dropout",
    "FactorProduct",
    "LSTMBank",
    "MaskedBatchNorm",
    "Recurrent",
    "TemporalConv",
    "TensorReadout",
    "TransformerLayer",
    "align",
    "attend",
    "check_heads",
    "common_lengths",
    "dense_stack",
    "fast_at_bfloat16",
    "gather_steps",
    "in_bfloat16",
    "keeps_float32",
    "last_step",
    "mlp",
    "outer_product",
    "pool",
    "quick_products",
    "readout",
    "resample",
    "reverse",
    "scan",
    "shorten",
    "sinusoids",
    "unit",
    "vectors",
    "visible_steps",
    "with_one",
]
