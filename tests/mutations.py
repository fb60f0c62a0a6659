"""Seeded damage to a safetensors file: to its bytes, its table of tensors, or its description."""

import json

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 1.5, 10**6, 10**12, 10**400, 1e308, float("nan")),
    *("", "x", "text", "label", "vector", "tokens", "raw_text", "classification", "\0", "\ud800"),
    *([], {}, [[]], [None], ["a", "a"], [0, 0], {"name": 1}, {"": {}}),
]
TYPES = ["BOOL", "U8", "I8", "F8_E4M3", "I16", "F16", "BF16", "I32", "U32", "F32", "I64", "U64"]
TYPES += ["F64", "C64"]


def _bytes(name):
    return 1 if name in ("BOOL", "F8_E4M3") else int(name.lstrip("BFIUC")) // 8


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _alter_json(rng, value):
    places = list(_places(value))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    way = rng.random()
    if way < 0.2:
        del holder[key]
    else:
        new = other[other_key] if way < 0.4 else rng.choice(ODD_VALUES)
        holder[key] = json.loads(json.dumps(new))


def _alter_tensor(rng, header):
    """Its bytes stay as they are, so the file's size still fits."""
    name, other = (rng.choice([key for key in header if key != "__metadata__"]) for _ in range(2))
    entry, way = header[name], rng.random()
    size = entry["data_offsets"][1] - entry["data_offsets"][0]
    if way < 0.4:
        entry["dtype"] = rng.choice(TYPES)
        if _bytes(entry["dtype"]) != size / max(1, _product(entry["shape"])):
            entry["shape"] = [size // _bytes(entry["dtype"])]
    elif way < 0.7:
        count = _product(entry["shape"])
        entry["shape"] = rng.choice([[count], [count, 1], [1, 1, count], entry["shape"][::-1], []])
    elif way < 0.85:
        header[name], header[other] = header[other], entry
    else:
        header[name + "x"] = header.pop(name)


def _product(shape):
    return shape[0] * _product(shape[1:]) if shape else 1


def mutate(rng, content):
    """`rng` is a `random.Random`."""
    start, way = 8 + int.from_bytes(content[:8], "little"), rng.random()
    if way < 0.05:
        return content[: rng.randrange(len(content))]
    if way < 0.35:
        changed = bytearray(content)
        for _ in range(rng.choice([1, 1, 4])):
            changed[rng.randrange(rng.choice([start, len(content)]))] ^= 1 << rng.randrange(8)
        return bytes(changed)
    header = json.loads(content[8:start])
    if way < 0.4:
        _alter_json(rng, header)
    elif way < 0.6:
        _alter_tensor(rng, header)
    else:
        facts = json.loads(header["__metadata__"]["fusion_zoo"])
        for _ in range(rng.choice([1, 1, 2])):
            _alter_json(rng, facts)
        header["__metadata__"]["fusion_zoo"] = json.dumps(facts)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + content[start:]
