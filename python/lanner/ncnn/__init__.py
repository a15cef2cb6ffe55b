"""A stand-in for the ncnn module.

>>> import lanner.ncnn as ncnn
"""

# Every name here is public.
# ruff: noqa: F401
# mypy: implicit-reexport

from lanner import __version__
from lanner.ncnn._functions import (
    BorderType,
    copy_cut_border,
    copy_make_border,
    copy_make_border_3d,
    flatten,
    resize_bicubic,
    resize_bilinear,
    resize_nearest,
)
from lanner.ncnn._layer import (
    DataReaderFromEmpty,
    Layer,
    ModelBin,
    ModelBinFromDataReader,
    ModelBinFromMatArray,
    ParamDict,
    create_layer,
)
from lanner.ncnn._machine import (
    Allocator,
    GpuInfo,
    Option,
    VulkanDevice,
    create_gpu_instance,
    destroy_gpu_instance,
    get_big_cpu_count,
    get_cpu_count,
    get_cpu_powersave,
    get_default_gpu_index,
    get_gpu_count,
    get_gpu_device,
    get_gpu_info,
    get_kmp_blocktime,
    get_little_cpu_count,
    get_omp_dynamic,
    get_omp_num_threads,
    set_cpu_powersave,
    set_kmp_blocktime,
    set_omp_dynamic,
    set_omp_num_threads,
)
from lanner.ncnn._mat import Mat
from lanner.ncnn._net import Extractor, Net
from lanner.ncnn._network import Blob

PoolAllocator = UnlockedPoolAllocator = Allocator
VkAllocator = VkBlobAllocator = VkStagingAllocator = Allocator
VkWeightAllocator = VkWeightStagingAllocator = Allocator
get_physical_cpu_count = get_cpu_count
get_physical_big_cpu_count = get_big_cpu_count
get_physical_little_cpu_count = get_little_cpu_count
