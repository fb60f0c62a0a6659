"""A study's progress: a live table on a terminal, and lines in a log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import TYPE_CHECKING

from zoo.cli.output import messages, plain, table

if TYPE_CHECKING:
    from zoo.studies.plans import Outcome
    from zoo.studies.study import Progress


@contextmanager
def study_progress() -> Iterator["Progress"]:
    from rich.live import Live

    def show(title: str, runs: Sequence[tuple[str, "Outcome | None"]]) -> None:
        by_name: dict[str, list[Outcome | None]] = defaultdict(list)
        for name, outcome in runs:
            by_name[name].append(outcome)
        rows = []
        for name, outcomes in by_name.items():
            ended = [outcome for outcome in outcomes if outcome]
            done = [outcome for outcome in ended if outcome.status == "done"]
            monitor = done[0].provenance["selection"]["metric"] if done else ""
            scores = [s for outcome in done if (s := outcome.metrics["valid"][monitor]) is not None]
            failed = sum(outcome.status == "failed" for outcome in ended)
            rows.append(
                [
                    name,
                    f"{len(ended)}/{len(outcomes)}",
                    failed,
                    monitor,
                    fmean(scores) if scores else None,
                ]
            )
        title = f"{title}: {sum(outcome is not None for _, outcome in runs)}/{len(runs)}"
        if messages.is_terminal:
            live.update(
                table(title, ["model", "runs", "failed", "metric", "validation"], rows),
                refresh=True,
            )
        else:
            messages.print(plain(title))

    with Live(console=messages, transient=True, auto_refresh=False) as live:
        yield show
