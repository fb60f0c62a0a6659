"""Replaying a step as a CUDA graph, once it has been shown to equal the eager step."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from zoo.errors import warn
from zoo.training.bulk import copies, grouped
from zoo.training.turns import RunScope

Step = Callable[[Tensor], Tensor]
Key = tuple[Hashable, ...]
"""A kind of step, and then whatever else decides its work."""

MAX_GRAPHS = 96
# A graph is checked as it is captured, and whichever is in use at these steps of its kind.
_CHECKED_STEPS = (8, 64, 256, 1024, 4096)
_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class CaptureCheck(TorchDispatchMode):
    """Notes an operation that no graph can hold, since a failed capture is hard to recover from."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device, self.obstacle = device, ""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or torch imports its compiler, which takes longer than a short run."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        tensors = [value for value in (*args, result) if isinstance(value, Tensor)]
        here = [tensor.device.type == self.device.type for tensor in tensors]
        if _VALUE_DEPENDENT & set(func.tags) and any(here):
            self.obstacle = f"{func} depends on a tensor's values"
        elif any(here) and any(t.dim() and not on for t, on in zip(tensors, here, strict=True)):
            self.obstacle = f"{func} moves data between the host and the device"
        return result


def _distances(spent: list[Tensor], others: list[Tensor]) -> Tensor:
    """The distance within each pair. The differences overwrite `spent`."""
    if not spent[0].is_floating_point():
        return spent[0].new_zeros(len(spent), dtype=torch.float32)
    torch._foreach_sub_(spent, others)
    return torch.stack(torch._foreach_norm(spent)).float()


class Graphs:
    """One graph for each key. `state()` lists every tensor that a step may change.

    Any step that cannot be captured, or whose replay differs, ends all replaying for this run.
    """

    def __init__(self, scope: RunScope, state: Callable[[], Iterable[Tensor]]) -> None:
        self.scope, self.state, self.enabled = scope, state, True
        self.refusal: str | None = None
        self.steps: Counter[Hashable] = Counter()
        self.seen: set[Key] = set()
        self.captured: set[Key] = set()
        self._live: dict[Key, tuple[Tensor, Tensor, Callable[[], None]]] = {}
        self._addresses: list[int] = []

    def __call__(self, key: Key, step: Step, rows: Tensor) -> Tensor:
        """`step(rows)`. For one key, the step must do the same work whatever the rows.
        The next call may overwrite the result."""
        if not self.enabled or (key not in self.captured and len(self.captured) >= MAX_GRAPHS):
            return step(rows)
        self.steps[kind := key[0]] += 1
        if key in self.captured and self.steps[kind] not in _CHECKED_STEPS:
            return self._replay(key, rows)
        if not self.scope.has_room():
            self._refuse("they need as much memory again as the run has, and less is free")
            return step(rows)
        if key in self.seen:
            return self._verify(key, step, rows)
        self.seen.add(key)  # its first use is eager, which warms it up and creates its lazy state
        if self.steps[kind] > 1:
            return step(rows)
        with CaptureCheck(self.scope.device) as check:
            result = step(rows)
        if check.obstacle:
            self._refuse(check.obstacle)
        return result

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
                self.scope.free_graph_memory()
            self._live.clear()

    def _replay(self, key: Key, rows: Tensor) -> Tensor:
        static_rows, result, replay = self._live[key]
        static_rows.copy_(rows)
        replay()
        return result

    def _verify(self, key: Key, step: Step, rows: Tensor) -> Tensor:
        """Take the step both ways from one state, and keep the eager outcome. This needs one
        copy of the state."""
        groups = list(grouped(tensor.data for tensor in self.state()))
        held, random_state = list(map(copies, groups)), self.scope.random_state()

        def rewind() -> None:
            for group, values in zip(groups, held, strict=True):
                torch._foreach_copy_(group, values)
            self.scope.set_random_state(random_state)

        try:
            if key not in self.captured:
                static_rows = rows.clone()
                self._live[key] = (static_rows, *self.scope.capture(lambda: step(static_rows)))
                self.captured.add(key)
                rewind()
            replayed = self._replay(key, rows).clone()
        except RuntimeError as error:
            self._refuse(f"the capture failed ({str(error).splitlines()[0]})")
        if not self.enabled:
            rewind()
            return step(rows)
        # The tolerance follows the change, since a weight looks alike after almost any one step.
        changes = []
        for number, group in enumerate(groups):
            before, held[number] = held[number], copies(group)
            torch._foreach_copy_(group, before)
            changes.append(_distances(before, held[number]))
        self.scope.set_random_state(random_state)
        result = step(rows)
        groups.append([result.detach()])
        changes.append(result.detach().norm()[None])
        gaps = torch.cat(list(map(_distances, [*held, [replayed]], groups)))
        # Within what the order of a GPU's additions, or its choice of kernel, explains.
        limits = 5e-3 * torch.cat(changes) + 1e-6
        close = ((gaps <= limits) & limits.isfinite()).tolist()
        eager = (tensor for group in groups for tensor in group)
        if any(not near and t.isfinite().all() for near, t in zip(close, eager, strict=True)):
            self._refuse("a replay did not match the eager step")
        return result

    def _refuse(self, reason: str) -> None:
        self.release()
        self.refusal = reason
        self.captured.clear()
        warn(f"This run trains eagerly, without CUDA graphs: {reason}.")
