"""What there is to train on, and how fast it is."""

from typing import cast

import psutil
import torch

from model_core.config import DeviceKind, Hardware

# Multiply-adds a second that small models get out of the hardware, forward pass alone. Only the
# first has been measured; they decide the size that `auto` picks, and nothing else.
CORE_SPEED = 7.5e9
BFLOAT16_GAIN = 1.6
MULTIPROCESSOR_SPEED = 2e10
MPS_SPEED = 1e11


def cores() -> int:
    """Those that this process may use, not counting hyper-threads."""
    allowed = len(getattr(psutil.Process(), "cpu_affinity", list)()) or psutil.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself: emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "cpu":
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return False


def describe(device: torch.device, threads: int) -> Hardware:
    kind, memory = cast(DeviceKind, device.type), psutil.virtual_memory().total
    if kind == "cuda":
        card, count = torch.cuda.get_device_properties(device), torch.cuda.device_count()
        speed, memory = card.multi_processor_count * MULTIPROCESSOR_SPEED, card.total_memory
        return Hardware(kind=kind, name=card.name, count=count, speed=speed, memory=memory)
    if kind == "mps":
        return Hardware(kind=kind, name="Apple GPU", count=1, speed=MPS_SPEED, memory=memory)
    # A small model's step does not share out evenly over many cores.
    speed = (
        CORE_SPEED * min(threads, 2 * threads**0.5) * (BFLOAT16_GAIN if has_bfloat16(device) else 1)
    )
    return Hardware(
        kind="cpu", name=f"{threads}-core CPU", count=threads, speed=speed, memory=memory
    )
