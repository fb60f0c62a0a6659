"""Reading pickles without running anything in them."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from zoo.errors import ZooError
from zoo.memory import require_memory

_PLAIN_KINDS = "biufcSUO"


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
        size = int(np.prod(shape, dtype=object))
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


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name)
        if key not in _ALLOWED:
            raise ZooError(
                f"The pickle asks for {module}.{name}, and only plain containers and NumPy arrays "
                "are allowed. Nothing in it was run. If you trust it, save it again as those."
            )
        maker = _ALLOWED[key]
        # A fresh function each time, so that a pickle cannot set attributes on the real one.
        return (lambda *arguments: maker(*arguments)) if maker else None


def unpickle(file: IO[bytes], size: int) -> Any:
    """Load plain containers and NumPy arrays from a pickle of `size` bytes, also Python 2's."""
    require_memory(size, "The pickle")
    try:
        return _Unpickler(file, encoding="latin1").load()
    except ZooError:
        raise
    except Exception as error:
        raise ZooError(
            f"The pickle is damaged or incomplete ({type(error).__name__}: {error}). "
            "Download or copy it again."
        ) from error
