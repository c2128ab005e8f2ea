"""JAX's cache of compiled programs on disk."""

import os
from pathlib import Path

import jax


def keep_programs(*, in_cluster: bool = False) -> None:
    """Turns the cache on. A cluster gets only a cache that the user names, which all hosts must share.

    Only process 0 writes the cache. Were it alone in finding a program there, GPU hosts would wait for it to tune
    that program's kernels with them.
    """
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR") and not in_cluster:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "maze-jax").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
