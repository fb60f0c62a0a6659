"""`zoo.convert_data`: any source as one file."""

from pathlib import Path
from typing import Any

from zoo.catalog import Catalog
from zoo.data.dataset import Dataset
from zoo.data.loading import DataSource, load_data, split_source
from zoo.data.store import write_dataset
from zoo.errors import ZooError
from zoo.files import PathLike, claim


def convert_data(
    data: DataSource,
    output: PathLike,
    *,
    force: bool = False,
    catalog: Catalog | None = None,
    **options: Any,
) -> Dataset:
    """Write a data set as one safetensors file of real steps, which opens through a memory map."""
    path, source = claim(output, force), split_source(data)[0]["source"]
    if source and path.resolve() == Path(source).expanduser().resolve():
        raise ZooError(
            f"{path} is the source itself, which is never modified. Choose another name."
        )
    dataset = load_data(data, catalog=catalog, **options)
    write_dataset(dataset, path)
    return dataset
