"""JAX's cache of compiled programs on disk."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import jax
from etils import epath

_UNREADABLE = "Error reading persistent compilation cache entry for '(.+?)'"


def keep_programs(*, in_cluster: bool = False) -> None:
    """Only process 0 writes the cache. Were it alone in finding a program there, GPU hosts would wait for it to tune
    that program's kernels with them. So a cluster gets only a cache that the user names, which all hosts must share.
    """
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR") and not in_cluster:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "maze-jax").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    # JAX only warns of an entry that was cut short, and never writes over it.
    warnings.filterwarnings("always", _UNREADABLE)
    if getattr(warnings.showwarning, "func", None) is not _mend_or_show:
        warnings.showwarning = functools.partial(_mend_or_show, warnings.showwarning)


def _mend_or_show(show: Callable[..., None], message: Warning | str, *details: object) -> None:
    program = re.match(_UNREADABLE, str(message))
    if not (program and _remove_broken_entries(program[1])):
        show(message, *details)


def _remove_broken_entries(program: str) -> bool:
    """JAX compiles the program next, and stores it anew."""
    from jax._src.compilation_cache import decompress_executable

    removed = False
    for entry in epath.Path(jax.config.jax_compilation_cache_dir).glob(f"{program}-*-cache"):  # type: ignore[attr-defined]
        with contextlib.suppress(OSError):
            content = entry.read_bytes()
            try:
                decompress_executable(content)
            except Exception:  # Each compressor that JAX may use has its own.
                entry.unlink()
                removed = True
    return removed
