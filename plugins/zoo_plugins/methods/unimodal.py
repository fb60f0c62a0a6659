from typing import Annotated

from torch import Tensor, nn

from zoo.interfaces import Method, Setup, Step
from zoo_plugins.methods.common import Weight, loss_of_present, warn_of_fixed_encoders


class Unimodal(Method):
    """One more head on each modality's pooled encoding, so that each encoder learns the task.

        loss += weight · Σ_m loss(head_m(z_m), y_m)

    y_m is the modality's own label where the data has one, such as `sentiment_audio`, and else
    the sample's. An absent modality adds nothing. The weight is fixed, whereas Gradient-Blending
    (Wang et al. 2020) estimates one for each modality from held-out data.
    """

    min_modalities = 2

    def __init__(
        self, setup: Setup, *, weight: Annotated[Weight, "of each modality's loss"] = 0.3
    ) -> None:
        super().__init__(setup)
        warn_of_fixed_encoders("unimodal", setup)
        self.weight = weight
        heads = [setup.new_head(width) for width in setup.widths.values()]
        self.heads, self.head_of = nn.ModuleList(heads), dict(zip(setup.widths, heads, strict=True))

    def losses(self, step: Step) -> dict[str, Tensor]:
        terms = {}
        for name, head in self.head_of.items():
            labels = self.setup.modality_labels.get(name, self.setup.labels)[step.rows]
            outputs, present = head(step.vectors[name]), step.encoded[name].lengths > 0
            terms[name] = self.weight * loss_of_present(head, outputs, labels, present)
        return terms
