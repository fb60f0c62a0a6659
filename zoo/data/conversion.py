"""`zoo.convert_data`: any source as one file."""

from typing import Any

from zoo.data.dataset import Dataset
from zoo.data.loading import load_data
from zoo.data.sources import DataSource, keys_and_content
from zoo.data.store import write_dataset
from zoo.io.files import PathLike, claim, data_paths
from zoo.plugins.catalog import Catalog


def convert_data(
    data: DataSource,
    output: PathLike,
    *,
    force: bool = False,
    catalog: Catalog | None = None,
    **options: Any,
) -> Dataset:
    """Write a data set as one safetensors file of real steps, which opens through a memory map."""
    path = claim(output, force, data_paths(keys_and_content(data)[0] | options))
    dataset = load_data(data, catalog=catalog, **options)
    write_dataset(dataset, path)
    return dataset
