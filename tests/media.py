"""Makers of synthetic images, sound and video. Each returns the path that it wrote."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SOUND_CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "mp3", ".aiff": "pcm_s16be"}
OPUS = dict.fromkeys((".ogg", ".webm"), "libopus")


def tone(pitch=440, seconds=1.0, rate=16_000, level=0.3):
    """[N]"""
    return level * np.sin(2 * np.pi * pitch * np.arange(round(seconds * rate)) / rate)


def picture(colour=(200, 30, 30), size=(48, 32)):
    """[height, width, 3] of one colour."""
    return np.full((size[1], size[0], 3), colour, np.uint8)


def face(size=(200, 160), at=(50, 20), side=100, lips=(170, 40, 50)):
    """[height, width, 3]: a drawn face that a detector accepts, on blue."""
    drawing = Image.new("RGB", (100, 120), (40, 60, 140))
    pen = ImageDraw.Draw(drawing)
    pen.ellipse((8, 2, 92, 118), (225, 190, 165))
    for x in (32, 68):
        pen.ellipse((x - 13, 39, x + 13, 55), (150, 115, 100))
        pen.ellipse((x - 7, 43, x + 7, 51), (40, 30, 30))
        pen.rectangle((x - 12, 35, x + 12, 38), (90, 65, 50))
    pen.ellipse((41, 71, 59, 77), (150, 110, 95))
    pen.ellipse((34, 87, 66, 96), lips)
    image = Image.new("RGB", size, (40, 60, 140))
    image.paste(drawing.filter(ImageFilter.GaussianBlur(2)).resize((side, side * 6 // 5)), at)
    return np.asarray(image)


def write_image(path, pixels=None, **saving):
    """`pixels` is an array or a Pillow image. The suffix decides the format."""
    pixels = picture() if pixels is None else pixels
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path, **saving)
    return Path(path)


def _sound_stream(file, path, samples, rate, codec=None):
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(np.atleast_2d(samples))]
    codec = codec or (SOUND_CODECS | OPUS).get(Path(path).suffix, "aac")
    return file.add_stream(codec, rate=rate, layout=layout)


def _mux_sound(file, stream, samples, start=0.0):
    packed = np.atleast_2d(samples).T.astype(np.float32).reshape(1, -1)
    codec = stream.codec_context
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(packed), "flt", codec.layout.name)
    frame.sample_rate, frame.time_base = codec.rate, Fraction(1, codec.rate)
    frame.pts = round(start * codec.rate)
    file.mux([*stream.encode(frame), *stream.encode(None)])


def write_sound(path, samples=None, rate=16_000, codec=None):
    """`samples` [N] or [channels, N], from -1 to 1."""
    samples = tone(rate=rate) if samples is None else samples
    with av.open(str(path), "w") as file:
        _mux_sound(file, _sound_stream(file, path, samples, rate, codec), samples)
    return Path(path)


def write_video(
    path,
    frames=None,
    rate=10,
    sound=None,
    *,
    times=None,
    sound_start=0.0,
    rotation=0,
    mirrored=False,
    codec=None,
    options=None,
):
    """`frames` [T, height, width, 3] come `rate` to a second, or start at `times`. `sound` has
    16,000 samples a second, and without it the video is silent. A player turns the stored frames
    by `rotation` degrees anticlockwise, and then mirrors them."""
    frames = [picture()] * rate if frames is None else frames
    times = np.arange(len(frames)) / rate if times is None else times
    codec = codec or {".webm": "libvpx", ".avi": "mpeg4"}.get(Path(path).suffix, "libx264")
    tick = Fraction(1, rate if Path(path).suffix == ".avi" else 1000)
    with av.open(str(path), "w", options=options or {}) as file:
        quick = {"preset": "ultrafast"} if codec == "libx264" else {}
        stream = file.add_stream(codec, rate=rate, options=quick)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = tick
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        track = None if sound is None else _sound_stream(file, path, sound, 16_000)
        for pixels, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
        if track:
            _mux_sound(file, track, sound, sound_start)
    return Path(path)
