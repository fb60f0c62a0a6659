"""A study's own files, and the rules that keep everything else in its folder safe."""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.errors import ZooError
from zoo.io import container
from zoo.io.files import fresh, require_writable, write_json, write_texts

FORMAT_VERSION = 1
_MARKER = "study.json"


class StudyFolder:
    """`study.json` lists the results that zoo wrote, and any files that a study `keeps` up to
    date by itself. `inputs` are the paths that a study reads."""

    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        self.path, self.inputs = path, [source for source in inputs if source.exists()]

    def claim(self, names: Collection[str]) -> None:
        """Become a study folder, unless results with these names would replace something."""
        marked = (self.path / _MARKER).exists()
        if self.path.is_file() or (any(self.path.glob("[!.]*")) and not marked):
            raise ZooError(f"{self.path} holds something other than a study. Choose another -o.")
        require_writable(self.path)
        if marked:
            self._check_free(names)
        else:
            self._record(())

    @contextmanager
    def held(self) -> Iterator[None]:
        """For a study that cannot share its folder with another command."""
        try:
            lock = FileLock(self.path / ".held").acquire(blocking=False)
        except Timeout as error:
            raise ZooError(
                f"Another command is working in {self.path}. Wait, or use -o."
            ) from error
        with lock:
            yield

    def keep(self, names: Collection[str]) -> None:
        """Take these files as the study's own, to be written again and again."""
        with FileLock(self.path / ".lock"):
            self._check_free(names)
            self._record([path.name for path in self._written()], names)

    def _results(self) -> list[Path]:
        return [path for path in self._written() if path.is_file() and not self._is_input(path)]

    def _move_to_earlier(self, paths: Collection[Path]) -> Path:
        earlier = fresh(self.path / "earlier")
        for path in paths:
            path.rename(earlier / path.name)
        return earlier

    def retire(self, kept: str) -> None:
        """Move any results to `earlier`, with a copy of the kept file that they are about."""
        with FileLock(self.path / ".lock"):
            if before := self._results():
                earlier = self._move_to_earlier(before)
                if (self.path / kept).is_file():
                    shutil.copyfile(self.path / kept, earlier / kept)

    def publish(self, files: Mapping[str, str]) -> None:
        """Write the study's results. Different ones from an earlier command move to `earlier`."""
        with FileLock(self.path / ".lock"):
            self._check_free(files)
            before = self._results()
            if any(path.read_bytes() != files.get(path.name, "").encode() for path in before):
                self._move_to_earlier(before)
            self._record({*files, *(path.name for path in self._written() if path.is_file())})
            write_texts({self.path / name: text for name, text in files.items()})

    def _record(self, names: Collection[str], kept: Collection[str] = ()) -> None:
        marked = (self.path / _MARKER).exists()
        kept = {*kept, *(path.name for path in (self._written("kept") if marked else ()))}
        marker = {"format_version": FORMAT_VERSION, "files": sorted(names)}
        write_json(self.path / _MARKER, marker | ({"kept": sorted(kept)} if kept else {}))

    def _written(self, key: str = "files") -> list[Path]:
        with container.reading(self.path / _MARKER, "study file"):
            marker = json.loads((self.path / _MARKER).read_bytes())
            if (version := marker["format_version"]) != FORMAT_VERSION:
                raise ZooError(
                    f"{self.path} has study format {version!r:.20}, and this version of fusion-zoo "
                    f"reads {FORMAT_VERSION}. Upgrade fusion-zoo, or choose another -o."
                )
            return [self.path / Path(name).name for name in marker.get(key, ())]

    def _is_input(self, path: Path) -> bool:
        return any(source.exists() and path.samefile(source) for source in self.inputs)

    def _check_free(self, names: Collection[str]) -> None:
        written = self._written() + self._written("kept")
        for path in (self.path, *(self.path / name for name in names)):
            if path.exists() and self._is_input(path):
                raise ZooError(f"The study would write to {path}, its input. Choose another -o.")
            if path != self.path and path.exists() and not (path in written and path.is_file()):
                raise ZooError(
                    f"The study would replace {path}, which zoo did not write. Move it, or choose "
                    "another -o."
                )
