"""Weights & Biases."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from zoo.errors import require_extra
from zoo.interfaces import Logger, RunInfo
from zoo.metrics import Scores
from zoo_plugins.loggers.bookmark import Bookmark
from zoo_plugins.loggers.naming import epoch_values, final_values, model_name, run_name

# W&B would also record the console, the code and the machine, for which it may ask a cloud's
# metadata address.
_ONLY_WHAT_IS_LOGGED = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class WeightsAndBiases(Logger):
    """Offline, unless you have logged in or set a mode. Its files go under `wandb` in the study's
    folder, or else in the run's. A study is a group."""

    def __init__(
        self, *, project: Annotated[str | None, "default: W&B's own setting, or fusion-zoo"] = None
    ) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.wandb = require_extra("wandb", "wandb", "Logging to Weights & Biases")
        self.project = project

    def _users_settings(self) -> Any:
        from wandb.sdk.lib.wbauth import read_netrc_auth

        folder = os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb"
        own = self.wandb.Settings(settings_system=f"{folder}/settings")
        own.update_from_system_settings()
        own.update_from_env_vars(os.environ)
        if "mode" not in own.model_fields_set and not (
            own.api_key or own.identity_token_file or read_netrc_auth(host=own.base_url)
        ):
            own.mode = "offline"
        return own

    def start(self, run: RunInfo) -> None:
        own, self.bookmark = self._users_settings(), Bookmark(run, "wandb")
        self.bookmark.save()
        self.tracked = self.wandb.init(
            mode=own.mode if "mode" in own.model_fields_set else None,
            project=self.project or own.project or "fusion-zoo",
            dir=(run.study or run.folder).absolute(),
            id=self.bookmark.id,
            resume="allow",
            reinit="create_new",
            name=run_name(run),
            group=run.study.resolve().name if run.study else None,
            job_type=model_name(run)[-64:],
            config=dict(run.config),
            settings=self.wandb.Settings(
                quiet=True, silent=bool(run.study), **_ONLY_WHAT_IS_LOGGED
            ),
        )
        for record in run.history[self.bookmark.epochs :]:
            self.epoch(record)

    def epoch(self, record: Mapping[str, Any]) -> None:
        self.tracked.log(epoch_values(record), step=record["epoch"], commit=True)
        self.bookmark.advance(record)

    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        if metrics is not None:
            self.tracked.summary.update(final_values(metrics))
            self.bookmark.remove()
        self.tracked.finish(exit_code=int(metrics is None))
