"""The reader of users' own tables."""

from zoo_plugins.datasets.table.reader import TableReader

__all__ = ["TableReader"]
