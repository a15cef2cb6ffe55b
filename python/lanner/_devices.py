"""The GPUs that models can run on."""

from typing import NamedTuple

from lanner import _native


class Device(NamedTuple):
    """A GPU.

    Attributes
    ----------
    device : str
        What to give `load`, such as "vulkan:0".
    name : str
        As its driver has it.
    kind : str
        "discrete", "integrated", "virtual", "other" or "software".
    memory_bytes : int
    fp16, cooperative_matrices : bool
        Whether it takes that precision, and has matrix units that Lanner can use for it.
    """

    device: str
    name: str
    kind: str
    memory_bytes: int
    fp16: bool
    cooperative_matrices: bool


def devices() -> list[Device]:
    """List the GPUs that Lanner can use.

    Returns
    -------
    list of Device
        Discrete ones first. Empty without a Vulkan driver.
    """
    return [Device(*entry) for entry in _native.list_devices()]
