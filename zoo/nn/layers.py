"""Feed-forward and normalisation layers."""

import torch
from torch import Tensor, nn

from zoo.interfaces import Stream
from zoo.nn.dropout import Dropout
from zoo.options import InputRate


def mlp(
    width: int,
    hidden: int,
    out_width: int,
    dropout: float = 0.0,
    activation: type[nn.Module] = nn.ReLU,
) -> nn.Sequential:
    """Linear, activation, dropout, linear."""
    return nn.Sequential(
        nn.Linear(width, hidden), activation(), Dropout(dropout), nn.Linear(hidden, out_width)
    )


def readout(width: int, hidden: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear, ReLU, dropout: an `mlp` whose last layer is the head."""
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), Dropout(dropout))


def dense_stack(width: int, hidden: int, layers: int, dropout: InputRate = 0.0) -> nn.Sequential:
    """Dropout, then `layers` times a linear map and ReLU."""
    stack = nn.Sequential(Dropout(dropout))
    for layer in range(layers):
        stack.extend([nn.Linear(hidden if layer else width, hidden), nn.ReLU()])
    return stack


class MaskedBatchNorm(nn.Module):
    """Batch normalisation over real steps. With fewer than two, it uses its running statistics."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, momentum: float = 0.1, eps: float = 1e-5) -> None:
        super().__init__()
        self.momentum, self.eps = momentum, eps
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, stream: Stream) -> Tensor:
        """[B, T, width] → [B, T, width]"""
        mean, var = self.running_mean, self.running_var
        if self.training:
            count = stream.lengths.sum().to(mean.dtype)
            enough, count = count > 1, count.clamp(min=2)
            mean = torch.where(enough, stream.zero_padded().sum(dim=(0, 1)) / count, mean)
            squares = ((stream.values - mean) * stream.mask()).square().sum(dim=(0, 1))
            var = torch.where(enough, squares / count, var)
            with torch.no_grad():
                self.running_mean.lerp_(mean, self.momentum)
                self.running_var.lerp_(squares / (count - 1), enough.to(var.dtype) * self.momentum)
        return (stream.values - mean) * (torch.rsqrt(var + self.eps) * self.weight) + self.bias
