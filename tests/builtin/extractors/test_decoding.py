"""Files as people have them, through the two extractors that need no network."""

import io
import tracemalloc
import wave
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from media import face, picture, tone, write_image, write_sound, write_video
from zoo.errors import ZooError
from zoo_plugins.extractors import containers, photos, pixels, spool
from zoo_plugins.extractors.log_mel import LogMel
from zoo_plugins.extractors.pixels import Pixels
from zoo_plugins.extractors.sounds import read_sound

CORNERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], np.uint8)
UPRIGHT = CORNERS.repeat(32, axis=0).repeat(48, axis=1)


def features(extractor, path):
    with Path(path).open("rb") as file:
        loaded = extractor.load(file)
    return None if loaded is None else extractor.extract([loaded], "cpu")[0]


def samples(path):
    with Path(path).open("rb") as file:
        sound = read_sound(file, 16_000)
    return sound.read(0, len(sound))


def colours(path, **options):
    """The mean colour, of each frame if it is a video."""
    return 255 * features(Pixels(size=1, **options), path).values


def corners(path):
    values = features(Pixels(size=8), path).values.reshape(-1, 8, 8, 3)
    return (255 * values[0, 1::5, 1::5].round()).astype(np.uint8)


def noise_frames(count=30):
    return np.random.default_rng(0).integers(256, size=(count, 32, 48, 3), dtype=np.uint8)


def test_log_mel_is_its_definition():
    heard = samples(write_sound("a.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 4000)))
    values, times = features(LogMel(bands=8, rate=100), "a.wav")
    window = heard[7 * 160 - 120 : 8 * 160 + 120] * np.hanning(400)
    hertz = np.arange(257) * 16_000 / 512
    power = [abs(window @ np.exp(-2j * np.pi * f * np.arange(400) / 16_000)) ** 2 for f in hertz]
    mels = 2595 * np.log10(1 + hertz / 700)
    edges = np.linspace(0, mels[-1], 10)
    bands = [np.interp(mels, edges[n : n + 3], [0, 1, 0]) @ power for n in range(8)]
    assert np.allclose(values[7], np.log(bands), atol=1e-4)
    assert np.allclose(times[7], [0.07, 0.08])
    pooled = features(LogMel(bands=8, rate=20), "a.wav").values
    assert np.allclose(pooled, values.reshape(5, 5, 8).mean(axis=1), atol=1e-5)


@given(st.integers(4_000, 96_000), st.sampled_from([1, 2, 6, 8]))
def test_any_rate_and_number_of_channels_give_the_same_sound(rate, channels):
    heard = samples(write_sound("a.wav", np.tile(tone(300, 0.25, rate), (channels, 1)), rate))
    assert abs(len(heard) - 4000) <= 4
    assert np.allclose(heard[200:3800], tone(300, 0.25)[200:3800], atol=0.01)


def test_channels_are_averaged():
    heard = samples(write_sound("a.wav", np.stack([0 * tone(), tone()])))
    assert np.allclose(heard, tone() / 2, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [(f"a.{suffix}", None) for suffix in ("flac", "mp3", "ogg", "m4a", "aac", "aiff", "mka")]
    + [("a.wav", f"pcm_{kind}") for kind in ("u8", "s24le", "f32le", "mulaw")],
)
def test_sound_formats(name, codec):
    heard = samples(write_sound(name, codec=codec))
    assert len(heard) == pytest.approx(16_000, abs=1600)
    assert np.abs(np.fft.rfft(heard, 16_000)).argmax() == 440
    assert heard[4000:12000].std() == pytest.approx(tone().std(), rel=0.1)


def test_a_wav_that_was_streamed_has_no_size_and_is_whole():
    content = bytearray(write_sound("a.wav").read_bytes())
    for place in (4, content.index(b"data") + 4):
        content[place : place + 4] = b"\xff" * 4
    Path("a.wav").write_bytes(content)
    assert len(samples("a.wav")) == 16_000


def test_tags_in_an_old_encoding_do_not_matter():
    content = write_sound("a.wav").read_bytes()
    Path("a.wav").write_bytes(tagged := content.replace(b"Lavf", "Café".encode("latin-1")))
    assert tagged != content
    assert len(samples("a.wav")) == 16_000


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm", "avi", "ts", "flv"])
def test_video_formats(suffix):
    path = write_video(f"a.{suffix}", [picture((20 * n,) * 3) for n in range(10)], sound=tone())
    assert np.allclose(colours(path)[[0, -1], 0], [0, 180], atol=6)
    assert features(LogMel(), path).times[-1, 1] == pytest.approx(1, abs=0.2)


def test_what_a_whole_file_lacks_is_absent():
    assert features(LogMel(), write_video("silent.mp4")) is None
    assert features(LogMel(), write_video("muted.mp4", sound=0 * tone())) is None
    assert features(Pixels(), write_sound("voice.mp4")) is None
    assert features(Pixels(crop="face"), "voice.mp4") is None
    assert np.isfinite(features(LogMel(), write_sound("hush.wav", 0 * tone())).values).all()


def test_sound_that_starts_late_keeps_its_place():
    heard = samples(write_video("a.mkv", [picture()] * 20, sound=tone(), sound_start=1))
    assert np.flatnonzero(np.abs(heard) > 0.1)[0] / 16_000 == pytest.approx(1, abs=0.02)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.sampled_from([2, 5, 10]))
def test_a_step_shows_the_frame_on_screen_at_any_frame_rate(gaps, rate):
    starts = np.cumsum([0, *gaps]) * 0.1 - 0.01 * (np.arange(len(gaps) + 1) > 0)
    path = write_video("a.mp4", [picture((25 * n,) * 3) for n in range(len(starts))], times=starts)
    values, times = features(Pixels(size=1, grey=True, rate=rate), path)
    middles = (np.arange(len(values)) + 0.5) / rate
    expected = np.searchsorted(starts, middles) - 1
    assert (values[:, 0] * 255 / 25).round().tolist() == expected.tolist()
    assert np.allclose(times[:, 0], np.arange(len(values)) / rate)
    assert times[-1, 1] >= starts[-1] - 0.5 / rate


def test_the_shortest_clips_give_a_step():
    values, times = features(Pixels(rate=1), write_video("a.mp4", [picture()]))
    assert (len(values), times.tolist()) == (1, [[0, 0.1]])
    values, times = features(LogMel(), write_sound("a.wav", np.array([0.5])))
    assert (len(values), times.tolist()) == (1, [[0, 1 / 16_000]])
    assert np.allclose(colours(write_image("a.png", picture(size=(1, 1)))), [200, 30, 30])
    assert np.allclose(colours(write_image("b.png", picture(size=(9000, 1)))), [200, 30, 30])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phone_video_is_upright(turns, mirrored):
    stored = np.rot90(UPRIGHT[:, ::-1] if mirrored else UPRIGHT, -turns)
    path = write_video("a.mp4", [stored] * 2, rotation=90 * turns, mirrored=mirrored)
    assert corners(path).tolist() == CORNERS.tolist()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_a_photo_is_upright(orientation, turns, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = write_image(f"a.{suffix}", np.rot90(UPRIGHT, turns).copy(), exif=exif)
    assert corners(path).tolist() == CORNERS.tolist()


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.png", "L", 70, 70),
        ("a.png", "1", 1, 255),
        ("a.png", "I;16", 70 * 257, 70),
        ("a.tiff", "I;16B", 70 * 257, 70),
        ("a.pgm", "I", 70 * 257, 70),
        ("a.tiff", "F", 0.5, 128),
        ("a.gif", "P", (10, 90, 200), (10, 90, 200)),
        ("a.png", "RGBA", (10, 90, 200, 0), 255),
        ("a.png", "RGBA", (0, 0, 255, 128), (127, 127, 255)),
        ("a.png", "LA", (70, 255), 70),
        ("a.jpg", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_any_mode_gives_what_a_viewer_shows_on_white(name, mode, colour, expected):
    assert np.allclose(
        colours(write_image(name, Image.new(mode, (9, 7), colour))), expected, atol=2
    )


def test_a_palettes_clear_entry_is_white():
    path = write_image("a.png", Image.new("P", (9, 7), (10, 90, 200)), transparency=0)
    assert np.allclose(colours(path), 255)


def test_an_image_is_a_vector_and_motion_leaves_what_changes():
    values, times = features(Pixels(size=4, grey=True, motion=True), write_image("a.png"))
    assert (values.shape, times, values.min() > 0) == ((16,), None, True)
    path = write_video("a.mp4", [picture((100, 0, 50)), picture((100, 80, 50))])
    assert np.allclose(colours(path, motion=True), [[0, -40, 0], [0, 40, 0]], atol=3)


def test_a_crop_follows_the_face():
    def redness(path, crop):
        values = features(Pixels(crop=crop, size=32), path).values.reshape(-1, 32 * 32, 3)
        return (values[..., 0] > 2 * values[..., 1]).mean(axis=1)

    photo = write_image("a.png", face())
    assert 0 < 2 * redness(photo, "none") < redness(photo, "face") < redness(photo, "mouth") / 3
    moving = [face((320, 160), (20 + 2 * n, 20)) for n in range(60)]
    assert redness(write_video("a.mp4", moving), "mouth")[15:45].min() > 0.06


def test_frames_without_a_face_take_the_place_of_the_nearest():
    frames = [picture(size=(200, 160))] * 10 + [face()] * 10
    assert len(features(Pixels(crop="face"), write_video("a.mp4", frames)).values) == 20


@pytest.mark.parametrize("write", [lambda: write_image("a.png"), lambda: write_video("a.mp4")])
def test_no_face_is_named(write):
    with pytest.raises(ZooError, match=r"no face.*crop: none"):
        features(Pixels(crop="mouth"), write())


WHOLE = {
    **{
        f"a.{s}": lambda n: write_image(n, noise_frames()[0]) for s in ("jpg", "png", "webp", "bmp")
    },
    **{f"a.{s}": lambda n: write_sound(n, tone(seconds=3)) for s in ("wav", "flac", "mp3", "m4a")},
    **{f"a.{s}": lambda n: write_video(n, noise_frames()) for s in ("mp4", "mkv", "webm", "avi")},
    "web.mp4": lambda n: write_video(n, noise_frames(), options={"movflags": "faststart"}),
}


def reader_of(name):
    return LogMel() if name.endswith(("wav", "flac", "mp3", "m4a")) else Pixels()


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.8])
@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_file_is_refused(name, share):
    content = WHOLE[name](name).read_bytes()
    assert features(reader_of(name), name) is not None
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ZooError, match=r"empty|cut short|damaged"):
        features(reader_of(name), name)


@pytest.mark.parametrize("name", WHOLE)
def test_damage_gives_a_clear_error_or_finite_features(name):
    whole, random = np.fromfile(WHOLE[name](name), np.uint8), np.random.default_rng(0)
    for _ in range(12):
        content = whole.copy()
        content[random.integers(random.choice([100, len(whole)]), size=4)] = random.integers(256)
        content.tofile(name)
        try:
            found = features(reader_of(name), name)
        except ZooError:
            continue
        assert found is None or np.isfinite(found.values).all()


def test_damage_in_the_middle_of_a_video_is_refused():
    content = bytearray(write_video("a.mp4", noise_frames()).read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    Path("a.mp4").write_bytes(content)
    with pytest.raises(ZooError, match="damaged"):
        features(Pixels(), "a.mp4")


def test_samples_that_are_no_numbers_are_refused():
    with pytest.raises(ZooError, match="damaged"):
        samples(write_sound("a.wav", np.full(99, np.nan), codec="pcm_f32le"))


@pytest.mark.parametrize("name", ["list.mp4", "list.wav", "list.jpg", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_never_followed(name, text):
    write_video("other.ts", sound=tone())
    Path(name).write_text(text)
    for extractor in (Pixels(), LogMel()):
        assert features(extractor, "other.ts") is not None
        with pytest.raises(ZooError, match="playlist"):
            features(extractor, name)


def test_a_heic_photo_is_named():
    with pytest.raises(ZooError, match=r"HEIC.*JPEG"):
        Pixels().load(io.BytesIO(b"\0\0\0\x18ftypheic" + bytes(99)))


@pytest.mark.parametrize("side", [12_500, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_by_the_header(side):
    with pytest.raises(ZooError, match=f"limit.* {photos.MOST_PIXELS:,}"):
        Pixels().load(io.BytesIO(b"P5 %d %d 255\n" % (side, side)))


def test_too_large_frames_are_refused(monkeypatch):
    path = write_video("a.mp4")
    monkeypatch.setattr(pixels, "MOST_VALUES", 7000)
    with pytest.raises(ZooError, match="Lower `rate` or `size`"):
        features(Pixels(), path)
    monkeypatch.setattr(containers, "MOST_FRAME_PIXELS", 1000)
    with pytest.raises(ZooError, match="48 × 32 pixels"):
        features(Pixels(), path)


def test_too_long_a_recording_is_refused_before_decoding(monkeypatch):
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 1, 1, 0, "NONE", ""))
        file.writeframes(bytes(5 * 3600))
    write_video("a.mkv", [picture()] * 2, times=[0, 5 * 3600])
    monkeypatch.delattr(containers.Recording, "frames")
    for extractor, path in ((LogMel(), "a.wav"), (Pixels(), "a.mkv")):
        with pytest.raises(ZooError, match=r"5 hours.*limit is 4"):
            features(extractor, path)


def test_a_long_clip_is_not_held_in_memory(monkeypatch):
    path = write_sound("a.wav", tone(seconds=200))
    monkeypatch.setattr(spool, "IN_MEMORY", 2**18)
    tracemalloc.start()
    with path.open("rb") as file:
        sound = read_sound(file, 16_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21 < 4 * len(sound)
    assert np.allclose(sound.read(len(sound) - 16_000, len(sound)), tone(), atol=1e-3)
