"""Every choice that depends on the kind of device. None changes a result, but for rounding and dropout's draws."""

import contextlib
import importlib.metadata
from typing import NamedTuple

import jax

from maze_jax.errors import InputError


class Choices(NamedTuple):
    """A CPU pays for each operation and each miss of its cache. An accelerator pays for each kernel that it launches.

    Attributes:
        precision: what `config.precision=auto` means.
        repeats_exactly: two programs that compute the same float32 values agree on a close choice.
        fits_cache: rows are taken a few at a time.
        own_gradients: those of `nn/layers.py` and `nn/attention.py`, which suit XLA's CPU kernels.
        saves_launches: more arithmetic is done where that takes fewer kernels, or no round trip to the host.
        has_cudnn: long attention may go to cuDNN.
        fast_compile: XLA's options for a program that runs for less time than it compiles.
    """

    precision: str
    repeats_exactly: bool = False
    fits_cache: bool = False
    own_gradients: bool = False
    saves_launches: bool = True
    has_cudnn: bool = False
    fast_compile: tuple[tuple[str, object], ...] = ()


# XLA refuses an option or a flag that it does not know, so we give experimental ones to this release alone.
IS_TUNED_JAXLIB = importlib.metadata.version("jaxlib") == "0.10.2"
_OLD_EMITTERS = (("xla_cpu_use_fusion_emitters", False),) * IS_TUNED_JAXLIB
_FAST_COMPILE = (("xla_backend_optimization_level", 0), *_OLD_EMITTERS)
_CHOICES = {
    "cpu": Choices(
        "float32",
        repeats_exactly=True,
        fits_cache=True,
        own_gradients=True,
        saves_launches=False,
        fast_compile=_FAST_COMPILE,
    ),
    "cuda": Choices("bfloat16", has_cudnn=True),
    "cuda_before_ampere": Choices("float32"),  # These cards have no bfloat16 products, and XLA would emulate them.
    "tpu": Choices("bfloat16"),
}
_AMPERE = 8.0
_assumed = jax.make_user_context(None)  # A part of the key of JAX's caches, so a function is traced for each value.


def choices() -> Choices:
    """Those of the default device, unless `as_on` names another."""
    if _assumed.value:
        return _CHOICES[_assumed.value]
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return _CHOICES["cpu"]
    if "cuda" not in device.client.platform_version.lower():
        return _CHOICES["tpu"]
    return _CHOICES["cuda" if float(device.compute_capability) >= _AMPERE else "cuda_before_ampere"]


def refuse_fallback() -> None:
    """With `JAX_PLATFORMS=cuda,cpu`, JAX takes the CPU without a word if the machine has no NVIDIA driver."""
    asked = jax.config.jax_platforms or "cpu"  # type: ignore[attr-defined]
    if not asked.startswith("cpu") and jax.default_backend() == "cpu":
        raise InputError(f"JAX_PLATFORMS is {asked}, but JAX found only the CPU; check the driver, or ask for cpu")


def as_on(platform: str) -> contextlib.AbstractContextManager:
    """Within it, this thread makes the choices of another platform. Those of `tpu` run on any device.

    Args:
        platform: `cpu`, `cuda`, `cuda_before_ampere` or `tpu`.
    """
    if platform not in _CHOICES:
        raise InputError(f"the platform is {platform!r}, but must be one of {', '.join(_CHOICES)}")
    return _assumed(platform)


def backend_name() -> str:
    """Returns `cpu`, `gpu` or `tpu`."""
    return jax.default_backend()
