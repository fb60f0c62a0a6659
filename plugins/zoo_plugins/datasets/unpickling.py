"""Reading pickles without running anything in them, in time and memory that suit their size."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from math import prod
from operator import index
from types import SimpleNamespace
from typing import IO, Any, ClassVar

import numpy as np

from zoo.errors import ZooError
from zoo.memory import require_memory

_PLAIN_KINDS = "biufcSUO"
_TEXTS, _CONTAINERS = (str, bytes), (list, tuple, dict, set, frozenset, np.ndarray)
_DEEPEST = 50
# A pickle may refer to one object many times. This much of that is allowed, in bytes.
_GROWTH, _ALLOWANCE = 64, 2**24


class _Dtype:
    """Stands in for a dtype, whose own pickled state could turn numbers into pointers."""

    def __init__(self, code: str, *_: object) -> None:
        self.real = np.dtype(str(code))
        if self.real.kind not in _PLAIN_KINDS:
            raise ZooError(f"It holds an array of the type {code!r}, which is not a plain one.")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray[Any, Any]):
    """An array whose pickled state is checked before NumPy sees it."""

    def __setstate__(self, state: Any, /) -> None:
        *version, shape, dtype, fortran, content = state
        size = prod(map(index, shape))
        if len(content) != size * (1 if dtype.real.hasobject else dtype.real.itemsize) or self.size:
            raise pickle.UnpicklingError("an array's content does not match its shape")
        super().__setstate__((*version, shape, dtype.real, fortran, content))


def _bytes(content: str | bytes = b"", encoding: str = "latin1") -> bytes:
    if encoding != "latin1" or not isinstance(content, str | bytes | bytearray):
        raise ZooError("It builds bytes in a way that NumPy's pickles never do.")
    return content.encode("latin1") if isinstance(content, str) else content


def _scalar(dtype: _Dtype, content: str | bytes) -> Any:
    return (
        np.frombuffer(_bytes(content), dtype.real)[0] if dtype.real.itemsize else dtype.real.type()
    )


def _from_buffer(buffer: bytes, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> Any:
    array = np.frombuffer(buffer, dtype.real)
    if order == "K" and axes is not None:
        return array.reshape(shape).transpose(axes).view(_Array)
    return array.reshape(shape, order=order).view(_Array)


_ALLOWED: dict[tuple[str, str], Callable[..., Any] | None] = {
    ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: _Array((0,)),
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): _bytes,
    ("builtins", "bytes"): _bytes,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
    ("builtins", "list"): list,
    ("builtins", "dict"): dict,
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): lambda *_: {},
}


def _unfolded_size(value: Any, known: dict[int, int], depth: int = 0) -> int:
    """About how many bytes `value` takes once each reference is replaced by a copy."""
    if isinstance(value, _TEXTS):
        return 8 + len(value)
    if not isinstance(value, _CONTAINERS):
        return 8
    if id(value) not in known:
        if depth > _DEEPEST:
            raise ZooError(f"It nests containers over {_DEEPEST} deep, or one within itself.")
        size = 8
        items: Any = [*value, *value.values()] if isinstance(value, dict) else value
        if isinstance(value, np.ndarray):  # an empty one can still have any number of rows
            size += prod(max(1, length) for length in value.shape) * max(1, value.itemsize)
            items = value.flat if value.dtype.hasobject else ()
        for item in items:
            size += _unfolded_size(item, known, depth + 1)
        known[id(value)] = size
    return known[id(value)]


_Step = Callable[["_Unpickler"], None]
_STEPS: dict[int, Any] = pickle._Unpickler.dispatch


def _checked(opcode: bytes, check: _Step) -> dict[int, _Step]:
    def load(unpickler: "_Unpickler") -> None:
        check(unpickler)
        _STEPS[opcode[0]](unpickler)

    return {opcode[0]: load}


class _Unpickler(pickle._Unpickler):
    """Python's own form of the unpickler. The compiled one allocates whatever a damaged number
    asks for, and lets nothing check a key before it is hashed."""

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], size: int) -> None:
        bounded = SimpleNamespace(read=lambda n: file.read(min(n, size)), readline=file.readline)
        super().__init__(bounded, encoding="latin1")
        self.budget = _GROWTH * size + _ALLOWANCE

    def spend(self, value: Any) -> Any:
        """Allow for one pass over all of `value`."""
        self.budget -= _unfolded_size(value, {})
        if self.budget < 0:
            raise ZooError(
                "It unfolds to far more than its own size, by repeating its parts or through an "
                "empty array of a vast shape. If you trust it, save it again as NumPy arrays."
            )
        return value

    def _before(self, target: Any, kinds: Any, value: Any) -> None:
        if not isinstance(target, kinds):
            raise pickle.UnpicklingError(f"it alters a {type(target).__name__}")
        self.spend(value)

    def _load_buffer(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch: ClassVar[dict[int, Any]] = {
        **_STEPS,
        **_checked(pickle.SETITEM, lambda u: u._before(u.stack[-3], dict, u.stack[-2])),
        **_checked(pickle.SETITEMS, lambda u: u._before(u.metastack[-1][-1], dict, u.stack[::2])),
        **_checked(pickle.BUILD, lambda u: u._before(u.stack[-2], _Array | _Dtype, u.stack[-1])),
        **_checked(pickle.DICT, lambda u: u.spend(u.stack[::2])),
        **_checked(pickle.ADDITEMS, lambda u: u.spend(u.stack)),
        **_checked(pickle.FROZENSET, lambda u: u.spend(u.stack)),
        **_checked(pickle.REDUCE, lambda u: u._before(u.stack[-1], tuple, ())),
        **_checked(pickle.NEWOBJ, lambda u: u._before(u.stack[-2], (), ())),
        **_checked(pickle.NEWOBJ_EX, lambda u: u._before(u.stack[-3], (), ())),
        pickle.BYTEARRAY8[0]: _load_buffer,
    }

    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name)
        if key not in _ALLOWED:
            raise ZooError(
                f"The pickle asks for {module}.{name}, and only plain containers and NumPy arrays "
                "are allowed. Nothing in it was run. If you trust it, save it again as those."
            )
        maker = _ALLOWED[key]
        # A fresh function each time, so that a pickle cannot set attributes on the real one.
        return (lambda *arguments: maker(*self.spend(arguments))) if maker else None


def unpickle(file: IO[bytes], size: int) -> Any:
    """Load plain containers and NumPy arrays from a pickle of `size` bytes, also Python 2's."""
    require_memory(size, "The pickle")
    unpickler = _Unpickler(file, size)
    try:
        return unpickler.spend(unpickler.load())
    except ZooError:
        raise
    except Exception as error:
        raise ZooError(
            f"The pickle is damaged or incomplete ({type(error).__name__}: {error}). "
            "Download or copy it again."
        ) from error
