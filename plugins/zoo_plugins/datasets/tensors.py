from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.data import Source
from zoo.errors import ZooError
from zoo_plugins.datasets.arrays import read_torch
from zoo_plugins.datasets.npz import Npz

_OLD_FORMAT = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"


class Tensors(Npz):
    """A dict of tensors and lists that `torch.save` wrote, with the keys of the `npz` layout.

    Nothing in the file runs: one that holds any other kind of object is refused.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        zipped = source.head.startswith(b"PK") and b"/data.pkl" in source.head[:512]
        return zipped or source.head.startswith(_OLD_FORMAT)

    def entries(self, source: Source) -> Mapping[Any, Any]:
        content = read_torch(source.path)
        if not isinstance(content, dict) or any(isinstance(v, dict) for v in content.values()):
            raise ZooError("It must hold one dict with a tensor for each modality, and `label`.")
        return content

    @classmethod
    def example(cls, folder: Path) -> Path:
        import torch

        steps = torch.arange(120.0).reshape(8, 5, 3).sin()
        torch.save({"audio": steps, "label": steps[:, 0, 0] + 1}, path := folder / "synthetic.pt")
        return path
