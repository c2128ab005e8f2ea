"""What a name after `stage:` stands for: one stage, a folder of stages, or all the scored ones."""

import difflib

from maze_jax.env.stages.table import SCORED_STAGES, STAGE_CONFIGS
from maze_jax.errors import InputError

SCORED = "scored"


def stages_named(name: str) -> tuple[str, ...]:
    """Returns the stages that a name covers, in the order of `STAGES`.

    Args:
        name: such as `CLASSIC/EASY/pits/4x4`, `EXTENDED/boat` or `scored`, in upper or lower case.
    """
    typed = str(name).strip().replace("\\", "/").strip("/").lower()
    groups = _groups()
    by_lower_case = {group.lower(): group for group in groups}
    if typed in by_lower_case:
        return groups[by_lower_case[typed]]
    within = [group for group in groups if group.lower().endswith(f"/{typed}")]
    folder = by_lower_case.get(typed.rpartition("/")[0])
    similar = difflib.get_close_matches(typed[:100], by_lower_case, n=1)
    if within:
        advice = f"did you mean {' or '.join(within[:3])}?"
    elif folder and folder not in (SCORED, *STAGE_CONFIGS):
        advice = f"{folder} has {', '.join(_entries(folder, groups))}"
    elif similar:
        advice = f"did you mean {by_lower_case[similar[0]]}?"
    else:
        advice = f"name one such as {SCORED_STAGES[0]}, a folder such as EXTENDED/boat, {SCORED}, or a .json bundle"
    raise InputError(f"there is no stage {name!r:.100}: {advice}")


def _groups() -> dict[str, tuple[str, ...]]:
    groups = {SCORED: SCORED_STAGES}
    for stage in STAGE_CONFIGS:
        parts = stage.split("/")
        for depth in range(1, len(parts) + 1):
            group = "/".join(parts[:depth])
            groups[group] = (*groups.get(group, ()), stage)
    return groups


def _entries(folder: str, groups: dict[str, tuple[str, ...]]) -> list[str]:
    return [group.rpartition("/")[2] for group in groups if group.rpartition("/")[0] == folder]
