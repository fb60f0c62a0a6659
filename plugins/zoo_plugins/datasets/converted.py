from pathlib import Path

import numpy as np

from zoo.data import Dataset, Modality, Reader, Source, open_dataset, write_dataset


class Converted(Reader):
    """The file that `zoo data convert` writes: real steps only, read through a memory map."""

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return source.head[4:10] == b'\0\0\0\0{"'

    def read(self, source: Source) -> Dataset:
        return open_dataset(source.path)

    @classmethod
    def example(cls, folder: Path) -> Path:
        path = folder / "synthetic.safetensors"
        write_dataset(Dataset({"audio": Modality.from_vectors(np.eye(4))}), path)
        return path
