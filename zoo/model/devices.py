import torch

from zoo.errors import ZooError


def _unavailable(name: str) -> ZooError:
    return ZooError(
        f"The device {name!r} is not available here. Use auto, cpu or, with a GPU, cuda."
    )


def named_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU. Takes no memory on it."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name.lower())
    except RuntimeError as error:
        raise _unavailable(name) from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise _unavailable(name)
    return device


def choose_device(name: str) -> torch.device:
    """The named device, once it has been seen to work."""
    device = named_device(name)
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise _unavailable(name) from error
    return device
