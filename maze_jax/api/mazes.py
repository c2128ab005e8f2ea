"""Mazes from a key, or from files."""

import os
from collections.abc import Iterable

import jax

from maze_jax.config.families import Family
from maze_jax.env import Maze, Split, generate, recipe_for
from maze_jax.env.arguments import check_key, in_32_bits
from maze_jax.io.reader import as_sources


@in_32_bits
def generate_maze(key: jax.Array, family: str, split: str = "train") -> Maze:
    """Returns a random maze. It works under `jit` and `vmap`.

    Args:
        key: a JAX random key.
        family: the family of the maze, such as `3x4-rivers` or `stage:CLASSIC/EASY/pits/4x4`. Your own, named as
            `files:FOLDER` or `module:function`, is read anew at each call.
        split: `train`, `valid` or `test`, which share no layout.
    """
    check_key(key)
    parsed = Family.parse(family)
    if not parsed.source:
        return _generate(key, recipe_for(family), Split.named(split))
    from maze_jax.world.data.own_worlds import open_world

    world = open_world(parsed.source, whole=True)
    world.check_split(Split.named(split))
    return world.draw(key, Split.named(split))


def read_mazes(files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> Maze:
    """Returns the mazes of files, in order, as one stack of NumPy arrays, which an environment takes as its pool.

    Args:
        files: file names, globs or folders. A file holds a drawn map, a bundle of the game's, or records.
    """
    from maze_jax.world.data.maze_files import find_mazes, stack_mazes

    return stack_mazes([each.maze for each in find_mazes(as_sources(files))])


_generate = jax.jit(generate)
