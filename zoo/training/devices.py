import torch

from zoo.errors import ZooError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name.lower())
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ZooError(
            f"The device {name!r} is not available here. Use auto, cpu or, with a GPU, cuda."
        ) from error
    return device
