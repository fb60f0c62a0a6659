"""Sound and video files: opening one safely, and decoding a stream of it to its end."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import SEEK_END
from typing import Any, BinaryIO

from zoo.errors import ZooError, require_extra

MOST_SECONDS = 4 * 3600
MOST_FRAME_PIXELS = 40_000_000

# Only formats that hold their own media. Playlists and concat scripts name other files.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dv,eac3,flac,flv,h264,hevc,ivf,matroska,mov,mp3,mpeg,"
    "mpegts,mpegvideo,mxf,nistsphere,ogg,w64,wav,wv,yuv4mpegpipe"
)
_EXACT_DURATION = ("mov", "matroska", "flac")
_HEIC = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")
_MICROSECONDS = 1e6


def library(module: str) -> Any:
    return require_extra(module, "media", "Reading images, sound and video")


def unusable(cause: str, remedy: str = "Replace the file.") -> ZooError:
    """The message follows the file's name."""
    return ZooError(f"{cause}. {remedy}")


def check_duration(seconds: float) -> None:
    if seconds > MOST_SECONDS:
        raise unusable(
            f"it lasts {seconds / 3600:.3g} hours or more, and the limit is "
            f"{MOST_SECONDS / 3600:.3g}",
            "Cut it into clips.",
        )


def check_pixels(width: int, height: int, most: int) -> None:
    if width * height > most:
        raise unusable(
            f"it has {width:,} × {height:,} pixels, and the limit is {most:,}", "Scale it down."
        )


def _checked_head(file: BinaryIO) -> bytes:
    size = file.seek(0, SEEK_END)
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    if not size:
        raise unusable("it is empty")
    if head[4:12] in _HEIC:
        raise unusable("it is a HEIC photo, which cannot be read", "Convert it to JPEG.")
    # A writer that streams leaves a huge number in place of the size, and some are a little off.
    stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
    if head[:4] in (b"RIFF", b"FORM") and 1.01 * size + 64 < stated < 0x7F00_0000:
        raise unusable(f"it is cut short, at {size:,} of {stated:,} bytes")
    return head


class Recording:
    """An open sound or video file. Times are seconds from its start, for all streams alike."""

    def __init__(self, container: Any, head: bytes) -> None:
        self._container = container
        self._origin = (container.start_time or 0) / _MICROSECONDS
        self.seconds: float = (container.duration or 0) / _MICROSECONDS
        name = container.format.name.partition(",")[0]
        counted = name == "mp3" and (b"Xing" in head or b"Info" in head)
        self._exact = counted or name in _EXACT_DURATION
        cover = library("av").stream.Disposition.attached_pic
        moving = [stream for stream in container.streams.video if not stream.disposition & cover]
        self.picture: Any = moving[0] if moving else None
        self.sound = container.streams.best("audio") if container.streams.audio else None
        if self.picture is None and self.sound is None:
            raise unusable("it is damaged, or holds neither sound nor video")
        check_duration(self.seconds)

    def _packets(self, stream: Any) -> Iterator[Any]:
        reached = 0.0
        for packet in self._container.demux():
            if packet.pts is not None:
                # A packet of unknown length is given a second.
                length = packet.duration * packet.time_base if packet.duration else 1
                reached = max(reached, float(packet.pts * packet.time_base + length))
            if packet.is_corrupt and self._exact:
                raise unusable("it is cut short or damaged")
            if packet.stream.index == stream.index:
                yield packet
        if self._exact and reached < 0.98 * self.seconds - 0.25:
            raise unusable(f"it is cut short, at {reached:.1f} of {self.seconds:.1f} seconds")

    def frames(self, stream: Any) -> Iterator[tuple[float | None, Any]]:
        """Each frame, after its time if it has one. Packets that fail before the first frame, or
        one at the very end, are passed over: whole files have those, from tags and editing."""
        if stream.codec_context is None:
            raise unusable("its codec is unknown", "Convert it to MP4 or WAV.")
        # Files are decoded side by side, so more threads would only cost memory.
        stream.codec_context.thread_count = 1
        stream.codec_context.options = {"max_pixels": str(MOST_FRAME_PIXELS)}
        invalid, begun, failures = library("av").InvalidDataError, False, 0
        for packet in self._packets(stream):
            try:
                frames = packet.decode()
            except invalid:
                frames, failures = [], failures + 1
            if begun and (failures > 1 or (failures and frames and packet.size)):
                raise unusable("it is damaged")
            for frame in frames:
                if frame.is_corrupt:
                    raise unusable("it is damaged")
                time = None if frame.time is None else frame.time - self._origin
                check_duration(time or 0)
                begun, failures = True, 0
                yield time, frame
        if failures and not begun:
            raise unusable("it is damaged")


@contextmanager
def open_recording(file: BinaryIO) -> Iterator[Recording]:
    """Whatever the decoder raises inside becomes a `ZooError`."""
    av, head = library("av"), _checked_head(file)
    try:
        with av.open(
            file,
            "r",
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "none"},
            options={"max_pixels": str(MOST_FRAME_PIXELS)},
        ) as container:
            yield Recording(container, head)
    except (av.FFmpegError, ValueError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise unusable(
            f"it is damaged, or is no image, sound or video ({reason})",
            "Replace it with the media itself: a playlist is never followed.",
        ) from error
