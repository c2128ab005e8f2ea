"""What the figures were measured on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

import jax

from benchmarks.timing import Result


def describe() -> Result:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return {
        "backend": jax.default_backend(),
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
        "cpu": f"{os.cpu_count()} x {model[1] if model else platform.machine()}",
        "python": platform.python_version(),
        "jax": importlib.metadata.version("jax"),
    }
