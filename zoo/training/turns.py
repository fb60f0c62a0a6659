"""A run's own stream and random state, so that several runs can take turns on one device."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from zoo.nn.precision import repeatably, without_denormals, without_tf32

T = TypeVar("T")

Job = Generator[None, None, T]
"""Work that pauses between steps, and returns a result."""


_streams: list[torch.cuda.Stream] = []
_holders: "WeakValueDictionary[int, RunScope]" = WeakValueDictionary()


def _free_stream(holder: "RunScope") -> torch.cuda.Stream:
    """One that an ended run has left, if any, since each keeps 64 MB of workspace for good."""
    device = torch.cuda.current_stream(holder.device).device
    free = (k for k, own in enumerate(_streams) if own.device == device and k not in _holders)
    if (number := next(free, len(_streams))) == len(_streams):
        _streams.append(torch.cuda.Stream(device))
    _holders[number] = holder
    return _streams[number]


class RunScope:
    def __init__(self, device: torch.device) -> None:
        self.device, self.can_capture = device, device.type == "cuda"
        self.host_state = torch.get_rng_state()
        # Any other accelerator, such as MPS, has one generator, whose state the scope swaps.
        self.other = None if device.type in ("cpu", "cuda") else torch.get_device_module(device)
        self.other_state = self.other.get_rng_state(device) if self.other else None
        if self.can_capture:
            self.stream, self.pool = _free_stream(self), torch.cuda.graph_pool_handle()
            self.shared = torch.cuda.default_generators[self.stream.device.index]
            self.generator = self.shared.clone_state()

    def begin(self, seed: int) -> None:
        """Seed the scope, and let it see the work done outside it so far."""
        self.host_state = torch.Generator().manual_seed(seed).get_state()
        if self.device.type == "cuda":
            self.generator.manual_seed(seed)
            self.stream.wait_stream(torch.cuda.current_stream(self.device))
        elif self.other:
            with self.entered():
                self.other.manual_seed(seed)

    def end(self) -> None:
        if self.device.type == "cuda":
            self.stream.synchronize()

    @contextmanager
    def entered(self) -> Iterator[None]:
        with without_denormals(), without_tf32(), ExitStack() as stack:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.set_rng_state(self.host_state)
            if self.device.type == "cuda":
                stack.enter_context(repeatably())
                stack.enter_context(torch.cuda.stream(self.stream))
                stack.callback(self.shared.graphsafe_set_state, self.shared.graphsafe_get_state())
                self.shared.graphsafe_set_state(self.generator)
            elif other := self.other:
                stack.callback(other.set_rng_state, other.get_rng_state(self.device), self.device)
                other.set_rng_state(self.other_state, self.device)
            yield
            self.host_state = torch.get_rng_state()
            self.other_state = self.other.get_rng_state(self.device) if self.other else None

    def random_state(self) -> Tensor:
        """Of the device's generator, from inside the scope."""
        return self.generator.get_state() if self.device.type == "cuda" else torch.get_rng_state()

    def set_random_state(self, state: Tensor) -> None:
        (self.generator if self.device.type == "cuda" else torch.default_generator).set_state(state)

    def capture(self, work: Callable[[], Tensor]) -> tuple[Tensor, Callable[[], None]]:
        """Record `work`. Returns the tensor that will hold its result, and what replays it."""
        # Unlike `torch.cuda.graph`, this neither waits for other runs nor empties their caches.
        graph = torch.cuda.CUDAGraph()
        try:
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                result = work()
            finally:
                self._end_capture(graph)
        except RuntimeError:
            # A broken capture can leave the generator unusable.
            self.generator = torch.Generator(self.stream.device)
            self.shared.graphsafe_set_state(self.generator)
            raise
        return result, graph.replay

    def _end_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            # Or torch's allocator takes the capture to go on, and never frees memory again.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(self.stream.device.index, self.pool)
                torch._C._cuda_releasePool(self.stream.device.index, self.pool)
            raise

    def has_room(self) -> bool:
        """Whether the device could hold all that this process has on it a second time."""
        on_gpu, cuda = self.device.type == "cuda", torch.cuda
        return not on_gpu or cuda.mem_get_info(self.device)[0] > cuda.memory_reserved(self.device)

    def free_graph_memory(self) -> None:
        """Destroyed graphs leave their memory reserved, where no other run can use it."""
        if self.device.type == "cuda":
            torch.cuda.empty_cache()


def finish(job: Job[T]) -> T:
    while True:
        try:
            next(job)
        except StopIteration as stop:
            result: T = stop.value
            return result


def interleave(jobs: Iterable[Job[Any]], width: int) -> Iterator[Any]:
    """Let up to `width` jobs take steps in turn, and yield each result as its job ends.

    On a GPU a step is only enqueued on the job's own stream, so the jobs run at once.
    """
    waiting, active = iter(jobs), deque[Job[Any]]()
    while True:
        while len(active) < width and (job := next(waiting, None)):
            active.append(job)
        if not active:
            return
        try:
            next(active[0])
            active.rotate(-1)
        except StopIteration as stop:
            active.popleft()
            yield stop.value
