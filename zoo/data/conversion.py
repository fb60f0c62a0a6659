"""`zoo.convert_data`: any source as one file."""

from typing import Any

from zoo.catalog import Catalog
from zoo.data.dataset import Dataset
from zoo.data.loading import DataSource, load_data, split_source
from zoo.data.store import write_dataset
from zoo.files import PathLike, claim, data_paths


def convert_data(
    data: DataSource,
    output: PathLike,
    *,
    force: bool = False,
    catalog: Catalog | None = None,
    **options: Any,
) -> Dataset:
    """Write a data set as one safetensors file of real steps, which opens through a memory map."""
    path = claim(output, force, data_paths(split_source(data)[0] | options))
    dataset = load_data(data, catalog=catalog, **options)
    write_dataset(dataset, path)
    return dataset
