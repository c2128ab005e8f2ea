"""Devices that XLA can compile for, made from a description of the card. They need JAX's CUDA plugin, but no driver."""

import contextlib
from typing import Any
from unittest import mock

import jax
from jax._src import xla_bridge

# Tuning would time kernels on the card, and Triton's products are chosen by tuning.
XLA_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
_CARD = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "shared_memory_per_block": 49_152,
    "shared_memory_per_block_optin": 232_448,
    "shared_memory_per_core": 233_472,
    "threads_per_core_limit": 2048,
    "core_count": 132,
    "fpus_per_core": 128,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65_535,
    "block_dim_limit_z": 65_535,
    "memory_bandwidth": 3_352_000_000_000,
    "l2_cache_size": 52_428_800,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "registers_per_core_limit": 65_536,
    "registers_per_block_limit": 65_536,
}


def devices(count: int) -> list[Any]:
    jax.devices()  # Loads the plugins.
    card = " ".join(f"{key}: {value}" for key, value in _CARD.items())
    description = (
        f'platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 12 }} '
        f"gpu_device_info {{ {card} cuda_compute_capability {{ major: 9 }} }}"
    )
    # `jax.experimental.topologies` asks for a running CUDA backend.
    topology: Any = xla_bridge._topology_factories["cuda"]("h100", target_config=description, topology=f"1x1x{count}")
    return topology._make_compile_only_devices()


def with_cudnn() -> contextlib.AbstractContextManager:
    """Answers what JAX asks of the card before it calls cuDNN's attention."""
    return mock.patch.multiple(
        "jax._src.cudnn.fused_attention_stablehlo",
        check_cudnn_version=lambda: 91_200,
        check_compute_capability=lambda least: float(least) <= 9,
        is_cuda_compute_capability_equal=lambda asked: asked == "9.0",
    )
