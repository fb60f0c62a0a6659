"""Replaying a step as a CUDA graph, once it has been shown to equal the eager step."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from zoo.errors import warn
from zoo.training.turns import RunScope

Step = Callable[[Tensor], Tensor]

MAX_GRAPHS = 96
# The uses of a step at which it is checked. The first is eager, and the second captures it.
_CHECKED_USES = (2, 3, 64, 1024)
_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class CaptureCheck(TorchDispatchMode):
    """Notes an operation that no graph can hold, since a failed capture is hard to recover from."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device, self.obstacle = device, ""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tensors = [value for value in (*args, result) if isinstance(value, Tensor)]
        here = [tensor.device.type == self.device.type for tensor in tensors]
        if _VALUE_DEPENDENT & set(func.tags) and any(here):
            self.obstacle = f"{func} depends on a tensor's values"
        elif any(here) and any(t.dim() and not on for t, on in zip(tensors, here, strict=True)):
            self.obstacle = f"{func} moves data between the host and the device"
        return result


def _on_host(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", copy=True)


def _distance(first: Tensor, second: Tensor) -> float:
    return float(torch.dist(first.cpu(), second.cpu())) if first.is_floating_point() else 0.0


def _agree(eager: Tensor, replayed: Tensor, scale: float) -> bool:
    """Within what the order of a GPU's additions, or its choice of kernel, explains."""
    close = _distance(eager, replayed) <= 5e-3 * scale + 1e-6 < math.inf
    return close or not eager.isfinite().all()


class Graphs:
    """One graph for each key. `state()` lists every tensor that a step may change.

    Any step that cannot be captured, or whose replay differs, ends all replaying for this run.
    """

    def __init__(self, scope: RunScope, state: Callable[[], Iterable[Tensor]]) -> None:
        self.scope, self.state, self.enabled = scope, state, True
        self.refusal: str | None = None
        self.uses: Counter[Hashable] = Counter()
        self.captured: set[Hashable] = set()
        self._live: dict[Hashable, tuple[Tensor, Tensor, Callable[[], None]]] = {}
        self._addresses: list[int] = []

    def __call__(self, key: Hashable, step: Step, rows: Tensor) -> Tensor:
        """`step(rows)`. For one key, the step must do the same work whatever the rows."""
        if not self.enabled or (key not in self.captured and len(self.captured) >= MAX_GRAPHS):
            return step(rows)
        self.uses[key] += 1
        if self.uses[key] == 1:  # this also warms the step up, and creates its lazy state
            with CaptureCheck(self.scope.device) as check:
                result = step(rows)
            if check.obstacle:
                self._refuse(check.obstacle)
            return result
        if key not in self.captured or self.uses[key] in _CHECKED_USES:
            return self._verify(key, step, rows)
        return self._replay(key, rows)

    def refuse_if_moved(self) -> None:
        """A graph holds addresses, so it is stale once a part has replaced one of its tensors."""
        addresses = [tensor.data_ptr() for tensor in self.state()] if self.enabled else []
        if self.enabled and addresses[: len(self._addresses)] != self._addresses:
            self._refuse("a part replaces its tensors instead of updating them in place")
        self._addresses = addresses

    def release(self) -> None:
        """Destroy all the graphs, now. One that is left to the garbage collector may go during
        another run's capture, or free the workspace of a stream that another run has by then."""
        self.enabled = False
        if self._live:
            with suppress(torch.AcceleratorError):  # the run has already reported a broken device
                self.scope.end()
            self._live.clear()

    def _replay(self, key: Hashable, rows: Tensor) -> Tensor:
        static_rows, result, replay = self._live[key]
        static_rows.copy_(rows)
        replay()
        return result.clone()

    def _verify(self, key: Hashable, step: Step, rows: Tensor) -> Tensor:
        """Take the step both ways from one state, and keep the eager outcome. This needs one
        copy of the state, which is on the host."""
        tensors = [tensor.data for tensor in self.state()]
        held, random_state = [_on_host(tensor) for tensor in tensors], self.scope.random_state()

        def rewind() -> None:
            for tensor, value in zip(tensors, held, strict=True):
                tensor.copy_(value)
            self.scope.set_random_state(random_state)

        try:
            if key not in self.captured:
                static_rows = rows.clone()
                self._live[key] = (static_rows, *self.scope.capture(lambda: step(static_rows)))
                self.captured.add(key)
                rewind()
            replayed = self._replay(key, rows)
        except RuntimeError as error:
            self._refuse(f"the capture failed ({str(error).splitlines()[0]})")
        if not self.enabled:
            rewind()
            return step(rows)
        # The tolerance follows the change, since a weight looks alike after almost any one step.
        changes = []
        for number, tensor in enumerate(tensors):
            before, held[number] = held[number], _on_host(tensor)
            changes.append(_distance(before, held[number]))
            tensor.copy_(before)
        self.scope.set_random_state(random_state)
        result = step(rows)
        same = _agree(result, replayed, float(result.norm()))
        if not (same and all(map(_agree, tensors, held, changes))):
            self._refuse("a replay did not match the eager step")
        return result

    def _refuse(self, reason: str) -> None:
        self.release()
        self.refusal = reason
        self.captured.clear()
        warn(f"This run trains eagerly, without CUDA graphs: {reason}.")
