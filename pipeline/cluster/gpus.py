"""The GPUs of this process's host: which it was given, whether torch can use them, and what to say when it cannot."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from topictree.errors import Cure, Setting, TopicTreeError

DEVICE_FILES = Path("/dev")
_NONE = ("", "-1", "NoDevFiles", "none", "void")
_OR_THE_CPU = Setting("cluster.use_gpus", False)


class UnusableGpuError(TopicTreeError):
    pass


def has_gpu() -> bool:
    """As the operating system sees it, which takes no torch. A job's control group may deny it the host's GPUs."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in _NONE
    return not is_hidden and any(os.access(file, os.R_OK | os.W_OK) for file in DEVICE_FILES.glob("nvidia[0-9]*"))


def visible_gpus() -> dict[str, str]:
    """Each one's name by its id, in torch's order. One that cannot be used is an error, and no cause to use the CPU."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count and has_gpu():
        if torch.version.cuda:
            raise UnusableGpuError(
                f"This host has a GPU, but torch finds no driver for CUDA {torch.version.cuda}.",
                Cure("Check nvidia-smi, and that LD_LIBRARY_PATH has the driver's folder; or use {}.", _OR_THE_CPU),
            )
        if _is_assigned():
            cure = Cure("Install a CUDA build of torch, or use {}.", _OR_THE_CPU)
            raise UnusableGpuError("This process was given a GPU, but its torch was built without CUDA.", cure)
    cards = [torch.cuda.get_device_properties(index) for index in range(count)]
    for card in cards:
        if not has_kernels(torch.cuda.get_arch_list(), card.major, card.minor):
            raise UnusableGpuError(
                f"torch {torch.__version__} has no kernels for the {card.name} (sm_{card.major}{card.minor}).",
                Cure("Install a build that has, hide the card with CUDA_VISIBLE_DEVICES, or use {}.", _OR_THE_CPU),
            )
    return {str(card.uuid): card.name for card in cards}


def current_gpu() -> int:
    """The caller may have chosen one."""
    import torch

    return torch.cuda.current_device()


def has_kernels(architectures: list[str], major: int, minor: int) -> bool:
    """Machine code runs on later cards of its generation, and PTX on all later ones. Other makers' are not judged."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return not built or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """For a rank's whole task. Afterwards the GPU's memory is free for the next job."""
    if device == "cpu":
        yield
        return
    import torch

    try:
        torch.cuda.set_device(device)
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):  # only torch's own allocator raises OutOfMemoryError
            raise
        raise TopicTreeError(
            "The GPU ran out of memory.",
            Cure(
                "Stop other programs on it, lower {} or {}, or use {}.",
                *(Setting("ntsntm.batch_size"), Setting("corpus.vocabulary_size"), _OR_THE_CPU),
            ),
        ) from None
    finally:
        with suppress(RuntimeError):  # after some errors, every CUDA call fails
            torch.cuda.empty_cache()


def _is_assigned() -> bool:
    """By a launcher or a container's runtime. On a laptop, torch's CPU build beside a GPU is its owner's choice."""
    names = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "KUBERNETES_SERVICE_HOST")
    return any(os.environ.get(name, "") not in _NONE for name in names)
