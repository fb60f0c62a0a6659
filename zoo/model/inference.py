"""Running a network over many rows, without gradients."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.interfaces import Head, Streams
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.batching import Batcher
from zoo.model.budget import explain_out_of_memory
from zoo.model.network import Network

INFERENCE_BATCH = 128


def infer(
    network: Network,
    batcher: Batcher,
    rows: Array,
    batch_size: int = INFERENCE_BATCH,
    run: Callable[[Array], Tensor] | None = None,
) -> Tensor:
    """The head's outputs for distinct rows in ascending order, in evaluation mode.
    `run` replaces the plain forward pass over one batch of rows."""
    if batch_size < 1:
        raise ZooError(f"The batch size must be at least 1, not {batch_size}.")
    batches = batcher.by_length(rows, batch_size)
    with network.evaluating(), explain_out_of_memory("Lower the batch size."):
        outputs = torch.cat([run(b) if run else network(*batcher.take(b)) for b in batches])
    if not outputs.isfinite().all():
        raise ZooError(
            "The model's output is not finite, so there is no result. In training, lower "
            "train.lr; otherwise look for extreme feature values."
        )
    return outputs[torch.from_numpy(np.concatenate(batches).argsort())]


def fusion_inputs(
    network: Network, batcher: Batcher, rows: Array, batch_size: int = INFERENCE_BATCH
) -> Iterator[tuple[Array, Streams]]:
    """Each batch's rows, and what the fusion gets for them. Use it in `network.evaluating()`."""
    for batch in batcher.by_length(rows, batch_size):
        yield batch, network.encode(*batcher.take(batch))


@torch.no_grad()
def predictions_of(head: Head, outputs: Tensor) -> Array:
    return head.predict(outputs).numpy(force=True)


@torch.no_grad()
def score_outputs(head: Head, outputs: Tensor, labels: Array) -> Scores:
    """The head's metrics and loss over a whole split."""
    scores = head.metrics(predictions_of(head, outputs), labels)
    known = head.target.learnable(labels)
    rows, encoded = (torch.from_numpy(a).to(outputs.device) for a in (known, labels[known]))
    loss = head.loss(outputs[rows], encoded)
    return scores | {"loss": float(loss) if loss.isfinite() else None, "samples": len(labels)}
