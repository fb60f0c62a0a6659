import re
from collections.abc import Sequence
from zlib import crc32

from zoo.interfaces import Encoder, Stream

IDS = 2**24
"""As many as float32 tells apart."""

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-&(-/:-@\[-`{{-~{_UNSPACED}]+|[!?]")


class Words(Encoder):
    """Tells words or tokens apart and learns nothing, for a fusion that counts them.

    Text is lower-cased, and split at white space and punctuation.
    """

    reads = ("raw_text", "tokens")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out_width = 1

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        plain = (text.lower().replace("’", "'") for text in texts)
        return [
            [crc32(word.strip("'").encode()) for word in _WORD.findall(text) or text.split()]
            for text in plain
        ]

    def forward(self, stream: Stream) -> Stream:
        """token ids [B, T, 1] → [B, T, 1], a fraction of `IDS` for each"""
        return Stream((stream.values % IDS).float() / IDS, stream.lengths)
