"""Small generated sets, kept beside JAX's cache of compiled programs.

That cache spares compiling the generator, but not tracing it, which takes longer than scoring a small model does.
"""

import contextlib
import functools
import hashlib
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from etils import epath

from maze_jax import platforms
from maze_jax.errors import MazeJaxError
from maze_jax.io.storage import is_remote, whole_file
from maze_jax.world.data.walks import Shape, Walk, blank_walks

# The settings of JAX that decide what a key gives.
_RANDOM_SETTINGS = ("jax_enable_x64", "jax_default_prng_impl", "jax_threefry_partitionable", "jax_random_seed_offset")


def kept_set(description: str, generate: Callable[[], Walk]) -> Walk:
    """Returns the walks from the cache, or else generates and keeps them. Without a cache it only generates them.

    Args:
        description: tells this set from any other that the package's own generator can make.
        generate: makes the walks, as NumPy arrays.
    """
    path = _path_for(description)
    if path is None:
        return generate()
    # The archive has checksums, so a damaged file is a miss like any other.
    with contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error), np.load(path) as archive:
        structure = jax.tree.structure(blank_walks(Shape(1, 1, 1), 1))
        return jax.tree.unflatten(structure, archive.values())
    walks = generate()
    with contextlib.suppress(MazeJaxError), whole_file(epath.Path(path)) as file:  # The cache may be read-only or full.
        np.savez_compressed(file, *jax.tree.leaves(walks))
    return walks


def _path_for(description: str) -> Path | None:
    settings = jax.config.values
    folder = settings["jax_compilation_cache_dir"]
    if not (folder and settings["jax_enable_compilation_cache"]) or is_remote(folder):
        return None
    random_settings = [settings[name] for name in _RANDOM_SETTINGS]
    key = repr((description, _source_digest(), jax.__version__, platforms.backend_name(), random_settings))
    return Path(folder, "walks", f"{hashlib.sha256(key.encode()).hexdigest()}.npz")


@functools.cache
def _source_digest() -> str:
    """Returns a digest of the package's code, so that an edit to the rules never meets walks from before it."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
