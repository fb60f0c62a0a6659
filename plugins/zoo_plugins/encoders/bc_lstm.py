from typing import Annotated

from torch import Tensor, nn

from zoo.interfaces import ConversationEncoder, Stream
from zoo.nn import Dropout, Recurrent, readout
from zoo.options import Rate, Width


class ContextualLSTM(ConversationEncoder):
    """The contextual LSTM of Poria et al. (2017), which is bc-LSTM if it is `bidirectional`.

        y_t = dropout(ReLU(Lin(dropout(LSTM(u)_t))))

    It takes no notice of speakers.
    """

    def __init__(
        self,
        width: int,
        *,
        cells: Annotated[Width, "state size of each direction"] = 128,
        hidden: Annotated[Width, "width of y"] = 100,
        bidirectional: Annotated[bool, "also read from the later turns"] = False,
        dropout: Annotated[Rate, "dropout on the states and on y"] = 0.3,
    ) -> None:
        super().__init__()
        self.out_width, self.dropout = hidden, Dropout(dropout)
        self.lstm = Recurrent(nn.LSTM, width, cells, bidirectional=bidirectional)
        self.dense = readout(self.lstm.out_width, hidden, dropout)

    def converse(self, turns: Stream, speakers: Tensor) -> Stream:
        """[B, T, width] → [B, T, hidden]"""
        return Stream(self.dense(self.dropout(self.lstm(turns))), turns.lengths)
