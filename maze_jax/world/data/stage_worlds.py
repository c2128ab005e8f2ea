"""The game's stages as families: `stage:NAME`, or `stage:FILE.json` for the settings of a bundle."""

import dataclasses
import hashlib

import jax
import jax.numpy as jnp
import msgspec

from maze_jax.config.families import STAGE_PREFIX, Family
from maze_jax.env.maze import OPTIONAL_FIELDS, Maze
from maze_jax.env.splits import Split
from maze_jax.env.stages.config import StageConfig, config_of_bundle
from maze_jax.env.stages.generate import STAGE_GENERATOR_VERSION, checked_settings, generate_stage
from maze_jax.env.stages.names import stages_named
from maze_jax.env.stages.settings import StageSettings, settings_at, stack_settings
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.errors import InputError, about
from maze_jax.io.reader import read_one
from maze_jax.world.data.worlds import OwnFamily


@dataclasses.dataclass(frozen=True, kw_only=True)
class StageFamily(OwnFamily):
    """One stage or several. With `is_whole`, its mazes keep their gear and budget."""

    names: tuple[str, ...]
    configs: tuple[StageConfig, ...]
    is_whole: bool

    @property
    def settings(self) -> list[StageSettings]:
        return [checked_settings(config) for config in self.configs]

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Maze:
        return draw_from_stages([self], 0, key, split)


def draw_from_stages(
    families: list[StageFamily], index: jax.Array | int, key: jax.Array, split: Split | jax.Array
) -> Maze:
    """A maze of a random stage of `families[index]`. One generator serves them all."""
    stack = stack_settings([stage for family in families for stage in family.settings])
    counts = jnp.array([len(family.configs) for family in families])
    stage_key, maze_key = jax.random.split(key)
    stage = (counts.cumsum() - counts)[index] + jax.random.randint(stage_key, (), 0, counts[index])
    maze = generate_stage(maze_key, settings_at(stack, stage), split)
    return maze if families[0].is_whole else maze.replace(**dict.fromkeys(OPTIONAL_FIELDS))


def open_stages(family: Family, *, whole: bool) -> StageFamily:
    """Unless `whole`, the mazes are for a model that reads maps, so a stage with a boat or grenades is refused."""
    if family.path:
        configs = {family.path: read_one(family.path, config_of_bundle, _refuse_text)}
        with about(family.path):
            checked_settings(configs[family.path])
    else:
        configs = {name: STAGE_CONFIGS[name] for name in stages_named(family.source.removeprefix(STAGE_PREFIX))}
    if not whole:
        with about(family.source):
            _check_shown_by_maps(configs)
    return StageFamily(
        rows=max(config.board.n for config in configs.values()),
        columns=max(config.board.m for config in configs.values()),
        mechanics="own",
        source=family.source,
        digest=hashlib.sha256(msgspec.json.encode([STAGE_GENERATOR_VERSION, *configs.values()])).hexdigest(),
        doubt=_doubt(family.source, configs),
        names=tuple(configs),
        configs=tuple(configs.values()),
        is_whole=whole,
    )


def _refuse_text(text: str) -> StageConfig:
    raise InputError(f"this is not valid JSON: a bundle begins with {{, not with {text.lstrip()[:20]!r}")


def _check_shown_by_maps(configs: dict[str, StageConfig]) -> None:
    for name, config in configs.items():
        for system, subject in ((config.systems.boats, "a boat"), (config.systems.grenades, "grenades")):
            if system.enabled:
                which = f"its stage {name}" if len(configs) > 1 else "the stage"
                raise InputError(f"{which} has {subject}, which a model that reads maps is not shown")


def _doubt(source: str, configs: dict[str, StageConfig]) -> str:
    pits = {name: config.systems.pits_cfg for name, config in configs.items()}
    in_doubt = [name for name in configs if pits[name].enabled and pits[name].cycles > 1]
    if not in_doubt:
        return ""
    where = f" in {len(in_doubt)} of its stages, such as {in_doubt[0]}" if len(configs) > 1 else ""
    return f"{source} has mazes that their maps do not show whole, with several cycles of pits{where}"
