from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import ConversationEncoder, Stream
from zoo.nn import Dropout, gather_steps, readout, reverse
from zoo.options import InputRate, Rate, Width


class _Direction(nn.Module):
    def __init__(self, width: int, cells: int, emotion: int) -> None:
        super().__init__()
        self.cells, self.query = cells, nn.Linear(width, cells, bias=False)
        self.scene, self.party = nn.GRUCell(width + cells, cells), nn.GRUCell(width + cells, cells)
        self.emotion = nn.GRU(cells, emotion, batch_first=True)

    def forward(self, turns: Tensor, speakers: Tensor) -> Tensor:
        """[B, T, width] and [B, T] → [B, T, emotion]"""
        batch, steps, _ = turns.shape
        numbers = torch.arange(steps, device=turns.device)
        same = (speakers[:, :, None] == speakers[:, None]) & (numbers < numbers[:, None])
        latest = (same * (numbers + 1)).amax(dim=2)  # in `parties`, whose first state is empty
        scenes = [turns.new_zeros(batch, self.cells)]
        parties = scenes.copy()
        for step, (turn, query) in enumerate(
            zip(turns.unbind(1), self.query(turns).unbind(1), strict=True)
        ):
            own = gather_steps(torch.stack(parties, dim=1), latest[:, step, None])[:, 0]
            past = torch.stack(scenes[1:] or scenes, dim=1)
            recalled = ((past @ query[:, :, None]).softmax(dim=1).mT @ past)[:, 0]
            scenes.append(self.scene(torch.cat([turn, own], dim=1), scenes[-1]))
            parties.append(self.party(torch.cat([turn, recalled], dim=1), own))
        emotions: Tensor = self.emotion(torch.stack(parties[1:], dim=1))[0]
        return emotions


class DialogueRNN(ConversationEncoder):
    """DialogueRNN (Majumder et al. 2019): a state for the scene, one for each party, and the mood.

        c_t = Σ_{i<t} softmax_i(g_iᵀ W u_t) g_i
        g_t = GRU([u_t; q_s], g_{t−1}),   q_s ← GRU([u_t; c_t], q_s)        s speaks at t
        e_t = GRU(q_s, e_{t−1}),          y_t = dropout(ReLU(Lin(dropout(e_t))))

    Listeners keep their states. Turns whose speaker is unknown count as one party's.
    """

    def __init__(
        self,
        width: int,
        *,
        cells: Annotated[Width, "size of g and of each q"] = 64,
        hidden: Annotated[Width, "size of e in each direction, and of y"] = 64,
        bidirectional: Annotated[bool, "also read from the later turns"] = False,
        dropout: Annotated[Rate, "dropout on e and on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on u"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout, self.input_dropout = Dropout(dropout), Dropout(input_dropout)
        self.forwards = _Direction(width, cells, hidden)
        self.backwards = _Direction(width, cells, hidden) if bidirectional else None
        self.dense = readout(hidden * (1 + bidirectional), hidden, dropout)

    def converse(self, turns: Stream, speakers: Tensor) -> Stream:
        """[B, T, width] and [B, T] → [B, T, hidden]"""
        values, lengths = self.input_dropout(turns.values), turns.lengths
        emotions = self.forwards(values, speakers)
        if self.backwards:
            parties = reverse(Stream(speakers[:, :, None], lengths))[:, :, 0]
            later = self.backwards(reverse(Stream(values, lengths)), parties)
            emotions = torch.cat([emotions, reverse(Stream(later, lengths))], dim=2)
        return Stream(self.dense(self.dropout(emotions)), lengths)
