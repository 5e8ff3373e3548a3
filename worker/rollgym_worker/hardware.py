"""Which device and precision to use, and how much memory there is."""

import contextlib
import ctypes
import json
import os
import platform
import sys
import time
from pathlib import Path

import psutil
import torch

from .errors import UsageError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def choose_device(name: str | None) -> torch.device:
    usable = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    usable += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = {None: usable[0], "auto": usable[0], "cuda": "cuda:0"}.get(name, str(name))
    if wanted not in usable:
        raise UsageError(f'The device "{name}" is not available. This machine has: {", ".join(usable)}.')
    device = torch.device(wanted)
    if device.type == "cuda":
        # Streams and graphs belong to the current card.
        torch.cuda.set_device(device)
        # cuDNN's attention makes a plan for each new length, and nearly every sequence has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def describe_hardware(cache: Path) -> dict[str, str]:
    device = choose_device(None)
    return {"torch": str(torch.__version__), "device": str(device), "precision": fastest_precision(device, cache)}


def fastest_precision(device: torch.device, cache: Path) -> str:
    """Measured once a machine: bf16 is several times faster than fp32 on some processors, and far slower on others."""
    machine = f"{platform.node()} {_processor(device)} torch {torch.__version__}"
    known: dict[str, dict[str, float]] = {}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(cache.read_text())
        known = stored["gflops"] if stored["version"] == 1 else {}
    if machine not in known:
        known[machine] = {name: matmul_gflops(device, dtype) for name, dtype in DTYPES.items()}
        with contextlib.suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            draft = cache.with_suffix(f".{os.getpid()}.tmp")
            draft.write_text(json.dumps({"version": 1, "gflops": known}))
            draft.replace(cache)
    # A draw goes to bf16 only where memory is what runs short.
    margin = 1.25 if device.type == "cpu" else 0.9
    return "bf16" if known[machine]["bf16"] > margin * known[machine]["fp32"] else "fp32"


def matmul_gflops(device: torch.device, dtype: torch.dtype) -> float:
    """On a CPU this is one thread's rate by its own clock, which other programs' load does not distort."""
    size, clock = (512, time.thread_time) if device.type == "cpu" else (2048, time.perf_counter)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        matrix = torch.ones(size, size, device=device, dtype=dtype)
        (matrix @ matrix.T)[0, 0].item()
        start, runs = clock(), 0
        while (elapsed := clock() - start) < 0.1:
            (matrix @ matrix.T)[0, 0].item()
            runs += 1
        return 2 * size**3 * runs / elapsed / 1e9
    except (RuntimeError, TypeError):
        return 0.0
    finally:
        torch.set_num_threads(threads)


def _processor(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return " ".join(line.partition(":")[2].strip() for line in list(lines)[:5])
    return f"{platform.processor()} {device.type}"


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        held_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held_unused
    if device.type == "mps":
        return max(0, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return _within_container(psutil.virtual_memory().available)


def obtainable_bytes(device: torch.device) -> int:
    """The most that could be had, swap included. macOS and Windows make room as it is needed."""
    if device.type != "cpu":
        return free_bytes(device)
    memory = psutil.virtual_memory()
    return _within_container(memory.available + psutil.swap_memory().free if sys.platform == "linux" else memory.total)


def _within_container(available: int) -> int:
    # A container is killed at its own limit, whatever the host has. With none, the file says "max".
    with contextlib.suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        return max(0, min(available, limit - psutil.Process().memory_info().rss))
    return available


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def release_cached_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def trim_heap() -> None:
    """Gives the system back what glibc keeps of freed tensors."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
