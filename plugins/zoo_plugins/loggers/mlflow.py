"""MLflow's tracking store."""

import os
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any

from filelock import FileLock

from zoo.errors import require_extra
from zoo.interfaces import Logger, RunInfo
from zoo.metrics import Scores
from zoo_plugins.loggers.bookmark import Bookmark
from zoo_plugins.loggers.naming import epoch_values, final_values, model_name, run_name, settings


def _key(name: str) -> str:
    """MLflow refuses most punctuation. Its code stands in, so that two names stay apart."""
    parts = (
        re.sub(r"[^\w. -]", lambda sign: f"_{ord(sign[0]):x}", part) for part in name.split("/", 1)
    )
    return "/".join(parts)


class MLflow(Logger):
    """Logs to MLFLOW_TRACKING_URI, or else to `mlflow.db` in the working folder."""

    def __init__(
        self,
        *,
        experiment: Annotated[
            str | None, "default: MLFLOW_EXPERIMENT_NAME, the study's name, or fusion-zoo"
        ] = None,
    ) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read as MLflow is imported
        self.mlflow = require_extra("mlflow", "mlflow", "Logging to MLflow")
        self.experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME")

    def _experiment_id(self, run: RunInfo) -> Any:
        name = self.experiment or (run.study.resolve().name if run.study else "fusion-zoo")
        found = self.client.get_experiment_by_name(name)
        return found.experiment_id if found else self.client.create_experiment(name)

    def start(self, run: RunInfo) -> None:
        # A study's workers would race to create the database and the experiment.
        with FileLock((run.study or run.folder) / ".mlflow.lock"):
            # Not the global interface, which would disturb a run that the caller has open.
            self.client = self.mlflow.MlflowClient(self.mlflow.get_tracking_uri())
            experiment = self._experiment_id(run)
        self.bookmark = bookmark = Bookmark(run, "mlflow")
        if self.client.search_runs([experiment], f"attributes.run_id = '{bookmark.id}'"):
            self.client.update_run(bookmark.id, status="RUNNING")
            losses = self.client.get_metric_history(bookmark.id, "train/loss")
            bookmark.epochs = max((loss.step for loss in losses), default=0)
        else:
            tags = {"model": model_name(run), "folder": str(run.folder.resolve())}
            created = self.client.create_run(experiment, tags=tags, run_name=run_name(run))
            bookmark.id, bookmark.epochs = created.info.run_id, 0
            bookmark.save()
            config = settings(run.config).items()
            params = [self.mlflow.entities.Param(_key(key), str(value)) for key, value in config]
            self.client.log_batch(bookmark.id, params=params, synchronous=True)
        for record in run.history[bookmark.epochs :]:
            self.epoch(record)

    def _add(self, values: Mapping[str, float], epoch: int) -> None:
        now, metric = int(time.time() * 1000), self.mlflow.entities.Metric
        metrics = [metric(_key(name), value, now, epoch) for name, value in values.items()]
        self.client.log_batch(self.bookmark.id, metrics, synchronous=True)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._add(epoch_values(record), record["epoch"])
        self.bookmark.advance(record)

    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        if metrics is not None:
            self._add(final_values(metrics), self.bookmark.epochs)
            self.bookmark.remove()
        self.client.set_terminated(self.bookmark.id, "FAILED" if metrics is None else "FINISHED")
