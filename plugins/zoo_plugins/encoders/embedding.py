from collections.abc import Sequence
from string import punctuation
from typing import Annotated
from zlib import crc32

from pydantic import Field
from torch import nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout
from zoo.options import Rate, Width


class Embedding(Encoder):
    """Word vectors learned from scratch, for raw text or token ids.

    Text is lower-cased and split at white space, so that it stays aligned word by word with the
    other modalities. Words are hashed into the table: there is no vocabulary to fit or to ship.
    """

    reads = ("raw_text", "tokens")

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "width of a word vector"] = 32,
        buckets: Annotated[int, Field(ge=1), "rows in the table; larger ids wrap round"] = 32_768,
        dropout: Annotated[Rate, "dropout on the word vectors"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width, self.buckets = hidden, buckets
        self.table = nn.Embedding(buckets, hidden)
        nn.init.normal_(self.table.weight, std=0.02)  # a word unseen in training stays near zero
        self.dropout = Dropout(dropout)

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        return [
            [crc32((word.strip(punctuation) or word).encode()) for word in text.lower().split()]
            for text in texts
        ]

    def forward(self, stream: Stream) -> Stream:
        """token ids [B, T, 1] → [B, T, hidden]"""
        vectors = self.table(stream.values[:, :, 0] % self.buckets)
        return Stream(self.dropout(vectors), stream.lengths)
