"""A plugin-based model zoo for multimodal fusion.

The names below load on first use, so that `import zoo` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError as ZooError
from zoo.errors import ZooWarning as ZooWarning

if TYPE_CHECKING:
    from zoo.analysis.compression import compress as compress
    from zoo.analysis.explanation import explain as explain
    from zoo.analysis.onnx_export import export as export
    from zoo.data.conversion import convert_data as convert_data
    from zoo.data.info import data_info as data_info
    from zoo.data.loading import load_data as load_data
    from zoo.model.composed import Model as Model
    from zoo.model.composition import compose as compose
    from zoo.model.embeddings import embed as embed
    from zoo.model.ensemble import Ensemble as Ensemble
    from zoo.model.evaluation import evaluate as evaluate
    from zoo.model.evaluation import predict as predict
    from zoo.model.saved import load as load
    from zoo.model.saved import save as save
    from zoo.plugins.catalog import Catalog as Catalog
    from zoo.plugins.catalog import add_plugin as add_plugin
    from zoo.plugins.catalog import installed as installed
    from zoo.plugins.reference import show as show
    from zoo.plugins.scaffold import new_plugin as new_plugin
    from zoo.studies.auto.command import auto as auto
    from zoo.studies.comparison import compare as compare
    from zoo.studies.tuning import tune as tune
    from zoo.testing.device import check_device as check_device
    from zoo.training.run import train as train

_HOMES = {
    "Catalog": "plugins.catalog",
    "Ensemble": "model.ensemble",
    "Model": "model.composed",
    "add_plugin": "plugins.catalog",
    "check_device": "testing.device",
    "compose": "model.composition",
    "convert_data": "data.conversion",
    "data_info": "data.info",
    "embed": "model.embeddings",
    "evaluate": "model.evaluation",
    "installed": "plugins.catalog",
    "load": "model.saved",
    "load_data": "data.loading",
    "new_plugin": "plugins.scaffold",
    "predict": "model.evaluation",
    "save": "model.saved",
    "show": "plugins.reference",
    "auto": "studies.auto.command",
    "compare": "studies.comparison",
    "tune": "studies.tuning",
    "explain": "analysis.explanation",
    "compress": "analysis.compression",
    "export": "analysis.onnx_export",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(import_module(f"zoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["ZooError", "ZooWarning", *_HOMES]
