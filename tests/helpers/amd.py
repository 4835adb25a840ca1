"""Described AMD GPUs, as the kernel's KFD topology and the stand-in libraries take them."""

from typing import NamedTuple

GIB = 1024**3
NODES = "sys/class/kfd/kfd/topology/nodes"
HIP, ROCR, CUDA = (f"{name}_VISIBLE_DEVICES" for name in ("HIP", "ROCR", "CUDA"))


class AmdGpu(NamedTuple):
    """`version` is KFD's number for the architecture: 90402 is gfx942."""

    version: int
    name: str = "AMD GPU"
    memory: int = 64 * GIB
    free: int | None = None
    integrated: bool = False
    device_id: int = 0x7400
    bus: int | None = None
    partition: int = 0

    @property
    def arch(self):
        return f"gfx{self.version // 10000}{self.version // 100 % 100:x}{self.version % 100:x}"

    @property
    def is_rdna(self):
        return self.version >= 100000


MI210 = AmdGpu(90010, "AMD Instinct MI210", 65520 << 20)
MI300X = AmdGpu(90402, "AMD Instinct MI300X", 206141652992)
RADEON = AmdGpu(110000, "Radeon RX 7900 XTX", 25753026560)
RYZEN = AmdGpu(110003, "AMD Radeon 780M", 8 * GIB, integrated=True)


def listing(gpus):
    """For STANDIN_AMD_GPUS."""
    entries = []
    for index, gpu in enumerate(gpus):
        units, warp = (48, 32) if gpu.is_rdna else (104, 64)
        free = gpu.memory if gpu.free is None else gpu.free
        address = f"0000:{gpu.bus or index + 1:02x}:00.{gpu.partition}"
        fields = (gpu.name, gpu.arch, gpu.memory, free, units, warp, int(gpu.integrated), address)
        entries.append("|".join(map(str, fields)) + ";")
    return "".join(entries)


def kernel_files(gpus):
    """Text by path: node 0 is the CPU. It is complete enough for the real ROCr."""
    files = {
        "dev/kfd": "",
        f"{NODES}/../generation_id": "1\n",
        f"{NODES}/../system_properties": _lines(platform_oem=0, platform_id=0, platform_rev=0),
    }

    def add_node(number, gpu_id, links, heap, memory, **properties):
        counts = {"mem_banks_count": 1, "caches_count": 0, "io_links_count": len(links)}
        files[f"{NODES}/{number}/gpu_id"] = f"{gpu_id}\n"
        files[f"{NODES}/{number}/properties"] = _lines(**counts, **properties)
        bank = _lines(heap_type=heap, size_in_bytes=memory, width=384, mem_clk_max=1250)
        files[f"{NODES}/{number}/mem_banks/0/properties"] = bank
        for place, other in enumerate(links):
            link = _lines(type=2, node_from=number, node_to=other, weight=20, flags=1)
            files[f"{NODES}/{number}/io_links/{place}/properties"] = link

    add_node(0, 0, range(1, len(gpus) + 1), 0, 16 * GIB, cpu_cores_count=2, simd_count=0)
    for index, gpu in enumerate(gpus):
        files[f"dev/dri/renderD{128 + index}"] = ""
        units, simds = (96, 2) if gpu.is_rdna else (104, 4)
        add_node(
            *(index + 1, 1000 + index, [0], 1, gpu.memory),
            gfx_target_version=gpu.version,
            vendor_id=0x1002,
            device_id=gpu.device_id,
            unique_id=(0xAB + index) << 56,
            location_id=(gpu.bus or index + 1) << 8 | gpu.partition,
            drm_render_minor=128 + index,
            simd_count=units * simds,
            simd_per_cu=simds,
            array_count=8,
            cu_per_simd_array=units // 8,
            simd_arrays_per_engine=2,
            wave_front_size=32 if gpu.is_rdna else 64,
            max_waves_per_simd=8,
            max_slots_scratch_cu=32,
            lds_size_in_kb=64,
            num_xcc=1,
            num_cp_queues=8,
            num_sdma_engines=2,
            num_sdma_queues_per_engine=6,
            max_engine_clk_fcompute=2000,
            fw_version=2000,
            capability=0x2807A280,
        )
    return files


def _lines(**properties):
    return "".join(f"{key} {value}\n" for key, value in properties.items())
