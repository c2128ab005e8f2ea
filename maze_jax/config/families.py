"""The names of maze families, such as `3x4-rivers` or, with a number of actions, `3x4-rivers-2step`."""

import dataclasses
import numbers
import re

from absl import logging

from maze_jax.errors import InputError

MECHANICS = ("keys", "rivers", "pits", "varied")
MAX_GENERATED_SIDE = 64
MAX_ACTIONS = 100_000
DEFAULT_HORIZONS = {"seq": 8, "per_step": 1, "text": 50}


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@dataclasses.dataclass(frozen=True)
class Family:
    rows: int
    columns: int
    mechanics: str
    horizon: int | None = None

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.columns}-{self.mechanics}"

    def for_task(self, task: str, horizon: int | None) -> "Family":
        """With its own horizon, or else the given one, or else the task's default."""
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
        match = re.fullmatch(r"([0-9]{1,6})x([0-9]{1,6})-([a-z]+)(?:-([0-9]{1,9})step)?", str(text).strip().lower())
        if not match or match[3] not in mechanics:
            raise InputError(
                f"{text!r} is not a maze family: write ROWSxCOLUMNS-MECHANICS, such as 3x4-{mechanics[0]}, "
                f"with one of {', '.join(mechanics)}"
            )
        family = cls(int(match[1]), int(match[2]), match[3], int(match[4]) if match[4] else None)
        if min(family.rows, family.columns) < 2 or family.rows + family.columns < 5:
            raise InputError(f"{text!r} is too small: boards start at 2x3, below which a split could be empty")
        if max(family.rows, family.columns) > MAX_GENERATED_SIDE:
            raise InputError(f"{text!r} is too large: boards go up to {MAX_GENERATED_SIDE} cells a side")
        if family.horizon is not None and not 1 <= family.horizon <= MAX_ACTIONS:
            raise InputError(f"{text!r}: a walk has 1 to {MAX_ACTIONS:,} actions")
        return family
