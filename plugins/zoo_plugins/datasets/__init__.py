"""The built-in data sets."""

COMPONENTS: list[tuple[str, str, str]] = [
    ("demo", "demo:Demo", "Synthetic sentiment from text, audio and vision, generated offline"),
    ("npz", "npz:Npz", "A NumPy .npz file, or the same dict of arrays"),
    ("table", "table:TableReader", "A CSV, Excel, JSON, ARFF or Parquet table, with its files"),
    ("media", "media:Media", "One image, sound or video file, or a folder of them"),
    ("torch", "tensors:Tensors", "A dict of tensors from `torch.save`, laid out as an .npz file"),
    ("mmsa-pickle", "mmsa:MMSA", "A pickle of MMSA or MMSA-FET"),
    ("mult-pickle", "mult:MulT", "A pickle of MulT or MultiBench"),
    ("lmf-pickle", "lmf:LMF", "A Python 2 pickle of the LMF authors"),
    ("misa-pickle", "misa:MISA", "A pickled list of MISA or MAG, or a folder of them"),
    ("dialogue-pickle", "dialogues:Dialogues", "A pickle of conv-emotion's dialogue features"),
    ("meld", "meld:MELD", "A folder of MELD's three tables, with any of its clips"),
    ("merbench", "merbench:MERBench", "MERBench's label .npz file with its feature folders"),
    ("mfn-h5", "mfn:MFN", "A folder of the MFN authors' .h5 files"),
    ("csd", "csd:CSD", "A folder of CMU SDK .csd files"),
    ("converted", "converted:Converted", "The .safetensors file of `zoo data convert`"),
]
