from pathlib import Path

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import conversations
from zoo_plugins.datasets.accounting import ID, LABEL, Use, account, account_files, visible
from zoo_plugins.datasets.table import clips, files, sources
from zoo_plugins.datasets.table.sheet import Dialect, Sheet, stack

_FOLDERS = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}
_NEEDED = ("Utterance", "Speaker", "Dialogue_ID", "Utterance_ID")
_USES: dict[str, Use] = {
    "Utterance": ("input", "text"),
    "Speaker": ("role", "speaker"),
    **dict.fromkeys(("Emotion", "Sentiment"), LABEL),
    **dict.fromkeys(("Dialogue_ID", "Utterance_ID", "Sr No."), ID),
    **dict.fromkeys(("Season", "Episode", "StartTime", "EndTime"), ("role", "place in the series")),
}
# Some copies have the quotes and dashes of Windows as control characters.
_PUNCTUATION = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}


def _has_header(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(1000)
    return all(name.encode() in header for name in _NEEDED)


def _tables(source: Source) -> dict[str, Path]:
    if source.content is not None:
        return {}
    if source.head:
        return {next((s for s in _FOLDERS if source.path.name.startswith(s)), ""): source.path}
    places = [(s, source.path / sub / f"{s}_sent_emo.csv") for s in _FOLDERS for sub in (s, "")]
    return {split: path for split, path in places if source.watch(path).is_file()}


def _clips(source: Source, home: Path, split: str) -> dict[str, Path]:
    folder = _FOLDERS.get(split, split)
    for path in (home / folder, home / split / folder, home / split):
        if source.watch(path).is_dir() and (found := list(path.glob("dia*_utt*.mp4"))):
            return {clip.stem: clip for clip in found}
    return {}


def _numbers(table: Sheet, key: str) -> Array:
    cells = table.strings(key)
    if odd := [cell for cell in cells if not cell.isdigit()]:
        raise ZooError(f"{table.typed[key]} must hold whole numbers, not {odd[0]!r}.")
    return cells


class MELD(Reader):
    """MELD's `train_sent_emo.csv`, `dev_sent_emo.csv` and `test_sent_emo.csv` in one folder.

    The target is `Emotion`, or else `Sentiment`. The modalities are the text and, where MELD's
    folders of clips are there too, the video. A dialogue is a group, and `conversation`, `order`
    and `speaker` place each row. With features of your own beside them, they are read as any table.
    """

    refines = ("table",)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        paths = list(_tables(source).values())
        if not paths or not all(map(_has_header, paths)):
            return False
        if source.head:  # alone, it is an ordinary table, except to a model of this layout
            return "video" in source.reading
        folders = (visible(path)[:5] for path in visible(source.path) if path.is_dir())
        own = any(p.suffix in clips.SUFFIXES and p not in paths for f in folders for p in f)
        return not own and set(sources.table_paths(source)) <= set(paths)

    def read(self, source: Source) -> Dataset:
        if not (paths := _tables(source)):
            raise ZooError("It has no table such as train_sent_emo.csv.")
        table = stack({split: files.read_table(path, Dialect()) for split, path in paths.items()})
        if lacking := [name for name in _NEEDED if name not in table.typed.values()]:
            raise ZooError(f"{table.name} lacks the column(s) {listing(lacking)}.")
        splits, order = table.strings("split"), _numbers(table, "utterance_id")
        dialogues = "dia" + _numbers(table, "dialogue_id")
        talks, stems = (
            np.where(splits == "", "", splits + "_") + dialogues,
            dialogues + "_utt" + order,
        )
        texts = as_strings(text.translate(_PUNCTUATION) for text in table.strings("utterance"))
        modalities = {"text": Modality.from_texts(texts)}

        home = source.path.parent if source.head else source.path
        found = {split: _clips(source, home, split) for split in paths}
        videos = [found[split].get(stem) for split, stem in zip(splits, stems, strict=True)]
        ids, notes = talks + "_utt" + order, list(table.notes)
        uses: dict[Path, Use] = dict.fromkeys(paths.values(), ("role", "samples"))
        if source.reading.setdefault("video", any(videos)) and any(videos):
            modalities["video"] = Modality.from_files("video", videos)
            spare: Use = ("unused", "no row names it")
            uses |= {clip: spare for listed in found.values() for clip in listed.values()}
            uses |= {clip: ("input", "video") for clip in videos if clip}
            if len(absent := ids[modalities["video"].lengths == 0]):
                notes.append(f"{len(absent):,} clip(s) are missing: {listing(absent, 5)}.")
        if not source.head:
            account_files(source, uses)
        account(source, table.typed.values(), _USES)
        keys = [key for key in ("emotion", "sentiment") if key in table.columns]
        labels = {table.typed[key]: table.strings(key) for key in keys}
        return Dataset(
            modalities,
            conversations.turn_columns(talks, order, table.strings("speaker")) | labels,
            [LabelSet((name,), "classification", "weighted-f1") for name in labels],
            ids,
            split=splits,
            groups=talks,
            transcripts=texts,
            layout="MELD",
            notes=notes,
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        (path := folder / "synthetic").mkdir()
        for split in _FOLDERS:
            rows = [f"{split} words {k},Ann,0,{k},{e}" for k, e in enumerate(("joy", "fear"))]
            lines = [",".join((*_NEEDED, "Emotion")), *rows]
            (path / f"{split}_sent_emo.csv").write_text("\n".join(lines))
        return path
