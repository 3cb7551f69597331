"""Where a torch model runs, and in which number format. The embedded model and the scouts share it."""

import torch


def best_device(name: str | None = None) -> torch.device:
    """The named device, else this machine's accelerator, else the CPU."""
    return torch.device(name or torch.accelerator.current_accelerator(check_available=True) or "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated on a CPU, it is four times slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    abilities = torch.cpu.get_capabilities()
    is_native = device.type == "cpu" and (abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32
