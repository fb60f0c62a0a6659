from zoo.interfaces import Encoder, Stream


class Identity(Encoder):
    """Passes the normalised features on, for fusions that bring their own sequence models."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out_width = width

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, width]"""
        return stream
