"""Starting a run whenever a worker is free, and giving all of them up at once."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from zoo.studies import deadline
from zoo.studies.executors import Datasets, Executor, InProcess
from zoo.studies.plans import PlannedRun

Tag = TypeVar("Tag")
_Ended = tuple[str, float | None]


class Lanes(Generic[Tag]):
    """Each executor carries out one run at a time. One in this process works only during `wait`."""

    def __init__(self, executors: Sequence[Executor], datasets: Datasets) -> None:
        self.executors, self.datasets, self.free = executors, datasets, list(executors)
        self._threads = ThreadPoolExecutor(len(executors))
        self._busy: dict[Future[_Ended], tuple[Tag, Executor]] = {}
        self._warm: set[Executor] = set()
        self._here: dict[Future[_Ended], PlannedRun] = {}

    @property
    def busy(self) -> bool:
        return bool(self._busy)

    def _carry_out(self, executor: Executor, task: PlannedRun) -> _Ended:
        started = deadline.now()
        ((_, error),) = executor.run([task], self.datasets)
        warm = executor in self._warm or isinstance(executor, InProcess)
        self._warm.add(executor)
        return error, deadline.now() - started if warm else None

    def start(self, tag: Tag, task: PlannedRun) -> None:
        executor = self.free.pop()
        if isinstance(executor, InProcess):
            self._here[future := Future[_Ended]()] = task
        else:
            future = self._threads.submit(self._carry_out, executor, task)
        self._busy[future] = tag, executor

    def wait(self, until: float | None) -> list[tuple[Tag, str, float | None]]:
        """The tag, any error and the seconds of each run that has ended by then, or is first to.
        A worker's first run has no seconds, as it also pays for the worker's start."""
        while self._here:
            future, task = self._here.popitem()
            future.set_result(self._carry_out(self._busy[future][1], task))
        timeout = None if until is None else max(0.0, until - deadline.now())
        ended = []
        for future in wait(self._busy, timeout, FIRST_COMPLETED).done:
            tag, executor = self._busy.pop(future)
            self.free.append(executor)
            ended.append((tag, *future.result()))
        return ended

    def close(self) -> None:
        for executor in self.executors:
            executor.close()
        self._threads.shutdown()
