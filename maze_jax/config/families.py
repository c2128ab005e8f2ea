"""The names of maze families, such as `3x4-rivers` or, with a number of actions, `3x4-rivers-2step`.

A user's own worlds are families too: a pool of files as `files:PATTERN`, and a generator as `module:function`.
So are the game's stages, as `stage:NAME`, and the settings of a bundle, as `stage:FILE.json`.
"""

import dataclasses
import numbers
import re

from absl import logging

from maze_jax.errors import InputError

MECHANICS = ("keys", "rivers", "pits", "varied", "mixed", "crowded")
MAX_GENERATED_SIDE = 64
MAX_WINNABLE_SIDE = 12  # Beyond this, too few mazes are without a trap.
MAX_ACTIONS = 100_000
POOL_PREFIX = "files:"
STAGE_PREFIX = "stage:"
DEFAULT_HORIZONS = {"seq": 8, "per_step": 1, "text": 50}
_MIN_CELLS = {"mixed": 12, "crowded": 16}
_GENERATED = re.compile(r"([0-9]{1,6})x([0-9]{1,6})-([a-z]+)(-winnable)?(?:-([0-9]{1,9})step)?")
_OWN = re.compile(rf"({POOL_PREFIX}.+?|{STAGE_PREFIX}.*?|\w+(?:\.\w+)*:\w+)(?:-([0-9]{{1,9}})step)?")


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@dataclasses.dataclass(frozen=True)
class Family:
    """A kind of maze. A stage or a user's own world has its name in `source`, and size 0 until it has been read."""

    rows: int
    columns: int
    mechanics: str
    horizon: int | None = None
    winnable: bool = False
    source: str = ""

    @property
    def name(self) -> str:
        if self.source:
            return self.source
        name = f"{self.rows}x{self.columns}-{self.mechanics}"
        return f"{name}-winnable" if self.winnable else name

    @property
    def is_pool(self) -> bool:
        return self.source.startswith(POOL_PREFIX)

    @property
    def is_stage(self) -> bool:
        return self.source.startswith(STAGE_PREFIX)

    @property
    def is_code(self) -> bool:
        """Whether opening it imports a module of the user's."""
        return bool(self.source) and not (self.is_pool or self.is_stage)

    @property
    def path(self) -> str:
        """The files that it is read from, or an empty string."""
        is_bundle = self.is_stage and self.source.lower().endswith((".json", ".json.gz"))
        return self.source.partition(":")[2] if self.is_pool or is_bundle else ""

    def for_task(self, task: str, horizon: int | None) -> "Family":
        """Returns the family with its own horizon, or else the given one, or else the task's default."""
        if not isinstance(task, str) or task not in DEFAULT_HORIZONS:
            raise InputError(f"the task is {task!r}, but must be one of {', '.join(DEFAULT_HORIZONS)}")
        if horizon is not None and not (is_whole(horizon) and 1 <= horizon <= MAX_ACTIONS):
            raise InputError(f"the horizon is {horizon!r}, but a walk has 1 to {MAX_ACTIONS:,} actions")
        if self.horizon and horizon not in (None, self.horizon):
            logging.warning("The horizon %d has no effect on %s-%dstep.", horizon, self.name, self.horizon)
        horizon = self.horizon or int(horizon or DEFAULT_HORIZONS[task])
        if task == "per_step" and horizon != 1:
            raise InputError("a per_step record has one action, so the horizon must be 1")
        return dataclasses.replace(self, horizon=horizon)

    @classmethod
    def parse(cls, text: str, mechanics: tuple[str, ...] = MECHANICS) -> "Family":
        """Reads a family's name. Only the default `mechanics` also allow a stage or a user's own world."""
        match = _OWN.fullmatch(str(text).strip())
        if match and mechanics == MECHANICS:
            source, horizon = match.groups()
            family = cls(0, 0, "own", int(horizon) if horizon else None, source=source)
        else:
            family = cls._parse_generated(text, mechanics)
        if family.horizon is not None and not 1 <= family.horizon <= MAX_ACTIONS:
            raise InputError(f"{text!r}: a walk has 1 to {MAX_ACTIONS:,} actions")
        return family

    @classmethod
    def _parse_generated(cls, text: str, mechanics: tuple[str, ...]) -> "Family":
        match = _GENERATED.fullmatch(str(text).strip().lower())
        if not match or match[3] not in mechanics or (match[4] and mechanics != MECHANICS):
            advice = f"write ROWSxCOLUMNS-MECHANICS, such as 3x4-{mechanics[0]}, with one of {', '.join(mechanics)}"
            if mechanics == MECHANICS:
                advice += f"; or name a stage of the game as {STAGE_PREFIX}NAME"
                advice += f"; or name your own as {POOL_PREFIX}FOLDER or module:function"
                advice += ". A grid world, such as sokoban, needs the final_map task"
            raise InputError(f"{text!r} is not a maze family: {advice}")
        rows, columns, kind, winnable, horizon = match.groups()
        family = cls(int(rows), int(columns), kind, int(horizon) if horizon else None, bool(winnable))
        cells = family.rows * family.columns
        if min(family.rows, family.columns) < 2 or family.rows + family.columns < 5:
            raise InputError(f"{text!r} is too small: boards start at 2x3, below which a split could be empty")
        if max(family.rows, family.columns) > MAX_GENERATED_SIDE:
            raise InputError(f"{text!r} is too large: boards go up to {MAX_GENERATED_SIDE} cells a side")
        min_cells = _MIN_CELLS.get(family.mechanics, 0)
        if cells < min_cells:
            raise InputError(f"{text!r} is too small: all the mechanics together need {min_cells} cells")
        if family.winnable and family.mechanics != "keys" and max(family.rows, family.columns) > MAX_WINNABLE_SIDE:
            raise InputError(
                f"{text!r} is too large: above {MAX_WINNABLE_SIDE} cells a side, nearly every maze has a trap"
            )
        return family
