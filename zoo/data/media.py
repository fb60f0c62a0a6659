"""Media files, as far as the core knows them: their kind by name, and their content by hash."""

import mimetypes
from functools import lru_cache
from pathlib import Path
from typing import cast

from zoo.data.modality import MediaKind
from zoo.io.files import sha256_of

_KINDS = {"image": "image", "audio": "sound", "video": "video"}
# Python's own table, which is the same on every machine, and what it lacks.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    **dict.fromkeys((".jpg", ".webp", ".avif", ".heic", ".jfif"), "image/"),
    **dict.fromkeys((".flac", ".ogg", ".oga", ".m4a", ".wma", ".amr"), "audio/"),
    **dict.fromkeys((".mkv", ".m4v", ".flv", ".wmv", ".ogv", ".3gp", ".mts"), "video/"),
    **dict.fromkeys((".m3u", ".m3u8", ".ram", ".svg"), ""),
}


def media_kind(name: str) -> MediaKind | None:
    """By a file's suffix. A playlist is none."""
    found = _TYPES.get(f".{name.rpartition('.')[2].strip().lower()}", "") if "." in name else ""
    return cast(MediaKind | None, _KINDS.get(found.partition("/")[0]))


@lru_cache(maxsize=2**20)
def _digest(path: Path, *stamp: int) -> str:
    return sha256_of(path)


def content_digest(name: str) -> str | None:
    """Of a regular file that can be read. Each is read once, until it changes."""
    try:
        status = (path := Path(name)).stat()
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        return _digest(path, *stamp) if path.is_file() else None
    except (OSError, ValueError):
        return None
