"""One module for each file format of tables."""

from pathlib import Path
from typing import Protocol

from zoo_plugins.datasets.table.formats import arff, delimited, excel, json_forms, parquet
from zoo_plugins.datasets.table.sheet import Dialect, Sheet


class Format(Protocol):
    @property
    def SUFFIXES(self) -> tuple[str, ...]:
        """Those of the files that count in a folder."""

    def recognises(self, head: bytes, suffix: str) -> bool: ...

    def read(self, content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
        """The file's tables by name, of which most files have one."""


FORMATS: tuple[Format, ...] = (parquet, excel, arff, json_forms, delimited)
