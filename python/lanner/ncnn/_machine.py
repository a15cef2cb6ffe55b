"""ncnn's options, allocators and questions about the machine."""

import functools
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import lanner
from lanner import _native

ALL_CORES, LITTLE_CORES, BIG_CORES = range(3)
FAILED, OUT_OF_MEMORY = -1, -100

_TRIAL = b"7767517\n2 2\nInput x 0 1 x 0=1\nReLU y 1 1 x y\n"
_state = {"powersave": ALL_CORES, "omp_dynamic": 0, "blocktime": 0}


def report(error: Exception) -> int:
    """Print a failure, as ncnn does, and return ncnn's code for it."""
    print(f"lanner.ncnn: {str(error).encode('unicode_escape').decode()}", file=sys.stderr)
    lacks_memory = isinstance(error, MemoryError) or getattr(error, "status", "") == "out_of_memory"
    return OUT_OF_MEMORY if lacks_memory else FAILED


@functools.cache
def _offers(device: str, precision: str = "fp32") -> bool:
    try:
        lanner.load(_TRIAL, threads=1, device=device, precision=precision)
    except lanner.Error:
        return False
    return True


def get_cpu_count() -> int:
    """Return the number of cores that the process may use."""
    return _native.count_cores(ALL_CORES)


def get_big_cpu_count() -> int:
    """Return the number of big cores. Where all are alike, all are big."""
    return _native.count_cores(BIG_CORES)


def get_little_cpu_count() -> int:
    """Return the number of little cores."""
    return _native.count_cores(LITTLE_CORES)


def get_cpu_powersave() -> int:
    """Return the last value that `set_cpu_powersave` accepted."""
    return _state["powersave"]


def set_cpu_powersave(powersave: int) -> int:
    """Run on all cores (0), the little ones (1) or the big ones (2). Return 0, or -1."""
    try:
        _native.use_cores(powersave)
    except lanner.Error as error:
        return report(error)
    _state["powersave"] = powersave
    return 0


def get_omp_num_threads() -> int:
    """Return 1, as ncnn does outside its own parallel loops."""
    return 1


def set_omp_num_threads(num_threads: int) -> None:
    """Do nothing: `Option.num_threads` decides."""


def get_omp_dynamic() -> int:
    """Return what `set_omp_dynamic` was given."""
    return _state["omp_dynamic"]


def set_omp_dynamic(dynamic: int) -> None:
    """Keep a setting that has no effect."""
    _state["omp_dynamic"] = dynamic


def get_kmp_blocktime() -> int:
    """Return what `set_kmp_blocktime` was given."""
    return _state["blocktime"]


def set_kmp_blocktime(time_ms: int) -> None:
    """Keep a setting that has no effect."""
    _state["blocktime"] = time_ms


@dataclass(frozen=True)
class GpuInfo:
    """What is known of a GPU."""

    _device: lanner.Device

    def device_name(self) -> str:
        """Return its name, as its driver has it."""
        return self._device.name

    def type(self) -> int:
        """Return 0 for a discrete GPU, 1 for an integrated, 2 for a virtual and 3 for software."""
        return {"discrete": 0, "integrated": 1, "virtual": 2, "software": 3}.get(
            self._device.kind, -1
        )


def get_gpu_info(device_index: int = 0) -> GpuInfo:
    """Describe a Vulkan device."""
    return GpuInfo(lanner.devices()[device_index])


@dataclass(frozen=True)
class VulkanDevice:
    """A GPU, by its number."""

    device_index: int = 0

    def info(self) -> GpuInfo:
        """Describe it."""
        return get_gpu_info(self.device_index)


def get_gpu_count() -> int:
    """Return the number of Vulkan devices."""
    return len(lanner.devices())


def get_default_gpu_index() -> int:
    """Return the number of the device that is used unless another is chosen."""
    return 0


def get_gpu_device(device_index: int = 0) -> VulkanDevice | None:
    """Return a device, or None if there is none of that number."""
    return VulkanDevice(device_index) if 0 <= device_index < get_gpu_count() else None


def create_gpu_instance() -> int:
    """Return 0 if there is a Vulkan device, else -1."""
    return 0 if get_gpu_count() else FAILED


def destroy_gpu_instance() -> None:
    """Do nothing: each network releases what it holds."""


class Allocator:
    """Accepted wherever ncnn takes an allocator. Lanner plans its own memory."""

    def __init__(self, vkdev: VulkanDevice | None = None) -> None:
        self.vkdev = vkdev

    def clear(self) -> None:
        """Do nothing."""

    def set_size_compare_ratio(self, src: float) -> None:
        """Do nothing."""


class Backend(NamedTuple):
    """What an `Option` means for `lanner.load`."""

    threads: int | None
    device: str
    precision: str


@functools.cache
def _default_threads() -> int:
    """Count the big cores, within the cgroup's quota."""
    return min(lanner.load(_TRIAL).describe().threads, get_big_cpu_count())


@dataclass(slots=True)
class Option:
    """How a network runs. Only the first four fields have an effect.

    Attributes
    ----------
    num_threads : int
    use_vulkan_compute : bool
        As in ncnn, a machine without Vulkan uses the CPU.
    use_bf16_storage : bool
        Compute in bf16 on the CPU, if that precision is available.
    use_fp16_storage : bool
        Compute in fp16 on a GPU that has it. Unlike in ncnn, it is off by default.
    """

    num_threads: int = field(default_factory=_default_threads)
    use_vulkan_compute: bool = False
    use_bf16_storage: bool = False
    use_fp16_storage: bool = False

    lightmode: bool = True
    blob_allocator: Any = None
    workspace_allocator: Any = None
    kvcache_allocator: Any = None
    blob_vkallocator: Any = None
    workspace_vkallocator: Any = None
    staging_vkallocator: Any = None
    kvcache_vkallocator: Any = None
    kvcache_max_seqlen_hint: int = 0
    openmp_blocktime: int = 20
    use_winograd_convolution: bool = True
    use_winograd23_convolution: bool = True
    use_winograd43_convolution: bool = True
    use_winograd63_convolution: bool = True
    use_sgemm_convolution: bool = True
    use_packing_layout: bool = True
    use_bf16_packed: bool = False
    use_fp16_packed: bool = True
    use_fp16_arithmetic: bool = True
    use_int8_inference: bool = True
    use_int8_packed: bool = True
    use_int8_storage: bool = True
    use_int8_arithmetic: bool = True
    use_subgroup_ops: bool = True
    use_tensor_storage: bool = False
    use_shader_pack8: bool = False
    use_image_storage: bool = False


def choose_backend(opt: Option, gpu: VulkanDevice | None = None) -> Backend:
    """Honour the options as far as this machine allows."""
    device = f"vulkan:{gpu.device_index}" if gpu else "vulkan"
    if opt.use_vulkan_compute and _offers(device):
        lower = "fp16" if opt.use_fp16_storage else None
    else:
        device, lower = "cpu", "bf16" if opt.use_bf16_storage else None
    precision = lower if lower and _offers(device, lower) else "fp32"
    return Backend(opt.num_threads if opt.num_threads > 0 else None, device, precision)
