"""TensorBoard's event files."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

from zoo.errors import require_extra
from zoo.interfaces import Logger, RunInfo
from zoo.metrics import Scores
from zoo_plugins.loggers.bookmark import Bookmark
from zoo_plugins.loggers.naming import epoch_values, final_values, run_name


class TensorBoard(Logger):
    """Writes under `tensorboard` in the study's folder, or else in the run's."""

    def __init__(self) -> None:
        require_extra("tensorboard", "tensorboard", "Logging to TensorBoard")

    def start(self, run: RunInfo) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.bookmark = Bookmark(run, "tensorboard")
        self.bookmark.save()
        name = f"{run_name(run)}-{self.bookmark.id[:6]}"
        folder = (run.study or run.folder).absolute() / "tensorboard" / name
        # Written anew from the history, since a killed run's file may end anywhere.
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        self.writer = SummaryWriter(str(folder), purge_step=0)
        self.writer.add_text("config", indent(json.dumps(run.config, indent=2), "    "), 0)
        for record in run.history:
            self.epoch(record)

    def _add(self, values: Mapping[str, float], epoch: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, epoch)
        self.writer.flush()

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._add(epoch_values(record), record["epoch"])
        self.bookmark.advance(record)

    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        with self.writer:
            status = "failed" if metrics is None else "finished"
            self.writer.add_text("status", status, self.bookmark.epochs)
            if metrics is not None:
                self._add(final_values(metrics), self.bookmark.epochs)
                self.bookmark.remove()
