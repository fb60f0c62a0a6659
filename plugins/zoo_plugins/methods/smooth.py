from typing import Annotated

from torch import Tensor

from zoo.interfaces import Method, Setup, Step
from zoo_plugins.methods.common import Weight


class Smooth(Method):
    """Label smoothing towards the training split's shares of the classes, π.

        loss += −weight · Σ_k π_k log p_k

    It keeps a network learning once it has fitted every training row. Unlike a head's own
    smoothing, it inflates no rare class and leaves the validation loss as it is. The likeliest
    class's probability then levels off near 1 / (1 + weight).
    """

    capturable = True
    tasks = ("classification",)

    shares: Tensor

    def __init__(self, setup: Setup, *, weight: Annotated[Weight, "of its loss"] = 0.1) -> None:
        super().__init__(setup)
        self.weight = weight
        counts = setup.labels.bincount(minlength=setup.target.outputs)
        self.register_buffer("shares", counts / counts.sum())

    def losses(self, step: Step) -> dict[str, Tensor]:
        logs = step.head.predict(step.outputs).clamp(min=1e-30).log()
        return {"shares": -self.weight * (logs * self.shares).sum(dim=1).mean()}
