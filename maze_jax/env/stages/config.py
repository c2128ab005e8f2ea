"""A stage as the game writes it: the `config` of a bundle. What is left out takes the game's own default."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from maze_jax.env.cells import MAX_PITS
from maze_jax.errors import InputError

MAX_STAGE_SIDE = 16
MAX_COUNT = 100


class Walls(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    strategy: Literal["degree-v1"] = "degree-v1"
    target_mean_degree: Annotated[float, Meta(ge=0, le=4)] = 2.4
    nonriver_engine_enabled: bool = True
    river_enabled: bool = True
    target_mean_river_walls: Annotated[float, Meta(ge=0, le=4)] = 1.5


class Rivers(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    strategy: Literal["linear-v1"] = "linear-v1"
    density: Annotated[float, Meta(ge=0, le=0.6)] = 0.1
    mean_len: Annotated[float, Meta(ge=0, le=100)] = 1.0
    scatter: Annotated[float, Meta(ge=0, le=0.5)] = 0.25
    straight_bias: Annotated[float, Meta(ge=0.01, le=100)] = 2.0
    adj_penalty: Annotated[float, Meta(ge=0.01, le=1)] = 0.55
    source_dist_power: Annotated[float, Meta(ge=0, le=10)] = 3.0
    allow_adjacent: bool = True


class Pits(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    strategy: Literal["cycles-v1"] = "cycles-v1"
    cycles: int = 1
    cycle_len: int = 3
    allow_on_river: bool = False


class Grenades(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    strategy: Literal["seal-cell-v1"] = "seal-cell-v1"
    extra_grenades: Annotated[int, Meta(ge=0, le=MAX_COUNT)] = 1
    max_walls_to_add: Annotated[int, Meta(ge=0, le=MAX_COUNT)] = 3


class Boats(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    strategy: Literal["river-exit-v1"] = "river-exit-v1"


class Flashlight(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = False
    charges: Annotated[int, Meta(ge=0, le=MAX_COUNT)] = 10


class Systems(Struct, frozen=True, forbid_unknown_fields=True):
    walls: Walls = field(default_factory=Walls)
    keys: bool = True
    treasure: bool = True
    exit_key: bool = False
    rivers: Rivers = field(default_factory=Rivers)
    pits_cfg: Pits = field(default_factory=Pits)
    grenades: Grenades = field(default_factory=Grenades)
    boats: Boats = field(default_factory=Boats)
    flashlight: Flashlight = field(default_factory=Flashlight)


class Board(Struct, frozen=True):
    n: Annotated[int, Meta(ge=3, le=MAX_STAGE_SIDE)]
    m: Annotated[int, Meta(ge=3, le=MAX_STAGE_SIDE)]


class Metadata(Struct, frozen=True):
    max_steps: Annotated[int, Meta(ge=1, lt=2**31)]


class StageConfig(Struct, frozen=True):
    """The board's size, the generator's settings and the budget."""

    metadata: Metadata
    board: Board
    systems: Systems
    version: int = 1


class _Bundle(Struct):
    config: StageConfig


def config_of_bundle(bundle: object) -> StageConfig:
    """Returns the stage that a bundle was generated from.

    Args:
        bundle: the parsed JSON of a `labyrinth.bundle.v1` file. Only its `config` is read.
    """
    config = bundle.get("config") if isinstance(bundle, dict) else None
    if not isinstance(config, dict):
        raise InputError("it has no `config`, so it names no settings to generate from")
    if isinstance(config.get("systems"), dict):
        config = config | {"systems": _spelled_out(config["systems"])}
    try:
        stage = msgspec.convert({"config": config}, _Bundle, strict=False).config
    except msgspec.ValidationError as error:
        raise InputError(f"its settings are outside what the generator covers: {error}") from None
    _check_scope(stage.systems)
    return stage


def _spelled_out(systems: dict[str, object]) -> dict[str, object]:
    """Writes out the game's short forms: a bare true or false for a system, and `pits` for `pits_cfg`."""
    systems = dict(systems)
    systems.setdefault("pits_cfg", systems.pop("pits", False))
    for name in ("walls", "rivers", "pits_cfg", "grenades", "boats", "flashlight"):
        if isinstance(systems.get(name), bool):
            systems[name] = {"enabled": systems[name]}
    return systems


def _check_scope(systems: Systems) -> None:
    pits = systems.pits_cfg
    if not (systems.keys and systems.treasure):
        raise InputError("its `keys` or `treasure` is false, but no maze can be won without them")
    if systems.rivers.enabled and not systems.rivers.allow_adjacent:
        raise InputError("its `rivers.allow_adjacent` is false, with which the game lays no river")
    if pits.enabled and pits.allow_on_river and systems.rivers.enabled:
        raise InputError("its `pits_cfg.allow_on_river` is true, but a cell may hold only one thing")
    if pits.enabled and not (pits.cycles >= 1 and pits.cycle_len >= 2 and pits.cycles * pits.cycle_len <= MAX_PITS):
        raise InputError(
            f"it asks for {pits.cycles} pit cycles of {pits.cycle_len}, "
            f"but a cycle has at least 2 pits and a maze at most {MAX_PITS}"
        )
