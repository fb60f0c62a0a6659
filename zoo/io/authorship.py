"""Telling the files that zoo wrote, in any release, from all others. Only their content counts."""

import csv
import mmap
import re
import zipfile
from contextlib import suppress
from pathlib import Path

_PROVENANCE = rb'\{\s*"format_version":.*"fusion-zoo":.*"data_hash":'
_BEGINNINGS = (
    rb'.{8}\{"__metadata__": ?\{"fusion_zoo":',
    # A config with every default filled in, unless someone has added a comment.
    rb"model:(?!.*\n[^\n'\"]*(?<=\s)#)\n  encoders:\n"
    rb".*\n  split_seed: .*\ntrain:\n.*\n  group_by_length: ",
    rb'\{\n  "fusion": .*\n  "shapley": \{',
    rb'id,"?shapley_score\.',
    rb"<!DOCTYPE html>.*default-src 'none'.*<title>Explanation of ",
    _PROVENANCE,
    # Figures, as SVG, PDF and PNG.
    rb"<\?xml .{0,1000}<dc:title>fusion-zoo</dc:title>",
    rb"%PDF.*<< /Creator \(fusion-zoo\)",
    rb"\x89PNG.{0,200}Software\0fusion-zoo",
)
# Anyone might write these, so they count only under their own name and inside a run folder.
_IN_A_RUN = {
    "split.csv": rb"id,split\n",
    "history.json": rb'\[\s*\{\s*"epoch":',
    "metrics.json": rb'\{\s*"valid":',
    "MODEL_CARD.md": rb"# [^\n]*\n\n- Task: .*\nzoo predict [^\n]*\n```\n\Z",
    "resume.safetensors": rb"",
}
_PREDICTED, _KNOWN = r"(prediction|probability)(_.*)?", r"label(_.*)?|split"
EMBEDDINGS_MARK = b"fusion-zoo embeddings"
_ONNX_KEY = b"\x0a\x0afusion_zoo\x12"


def _begins(path: Path, *patterns: bytes) -> bool:
    with path.open("rb") as file:
        head = file.read(2**22)
    return any(re.match(pattern, head, re.DOTALL) for pattern in patterns)


def _holds_predictions(path: Path, in_a_run: bool) -> bool:
    if not _begins(path, rb'id,"?prediction[^\r\n]*(\n|\Z)'):
        return False
    with path.open(encoding="utf-8", errors="replace") as file, suppress(csv.Error):
        column = f"{_PREDICTED}|{_KNOWN}" if in_a_run else _PREDICTED
        return all(re.fullmatch(column, name, re.DOTALL) for name in next(csv.reader(file))[1:])
    return False


def _holds_embeddings(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == EMBEDDINGS_MARK
    return False


def is_export(path: Path, mentioning: bytes = b"") -> bool:
    """Whether it is an ONNX file from `zoo export`, with the bytes `mentioning` inside."""
    if not (path.is_file() and _begins(path, b"\x08")):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return min(content.rfind(_ONNX_KEY), content.find(mentioning)) >= 0


def written_by_zoo(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    provenance = path.with_name("provenance.json")
    in_a_run = provenance.is_file() and _begins(provenance, _PROVENANCE)
    own = [_IN_A_RUN[path.name]] if in_a_run and path.name in _IN_A_RUN else []
    return (
        _begins(path, *_BEGINNINGS, *own)
        or _holds_predictions(path, in_a_run)
        or _holds_embeddings(path)
        or is_export(path)
        or (path.suffix == ".data" and is_export(path.with_suffix(""), path.name.encode()))
    )
