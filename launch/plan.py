"""Lists the runs of reproduce.sh as lines of `STATE FOLDER PRESET [SEED]`, where STATE is done or due.

Usage: plan.py OUT SEEDS [PATTERN...] [--config.KEY=VALUE...]
"""

import fnmatch
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

from maze_jax.config import Config, load_config
from maze_jax.errors import InputError
from maze_jax.runs.folder import RunFolder

PAPER = Path(__file__).resolve().parents[1] / "configs" / "paper.py"


def choose(patterns: list[str]) -> list[str]:
    names = list(runpy.run_path(str(PAPER))["PRESETS"])
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise InputError(f"no preset matches {pattern!r}. The presets are: {', '.join(names)}")
    return [name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])]


def is_done(folder: RunFolder, config: Config) -> bool:
    """A run with other settings is not this run: training will refuse its folder and say why."""
    try:
        state = folder.read_for_training()
        state.check_config(config)
    except InputError:
        return False
    if state.has_result_for(config) and not state.saved_steps:
        print(f"reproduce.sh: {folder.path} has lost its checkpoints, so only its scores remain", file=sys.stderr)
    return state.has_result_for(config)


def plan(out: str, seed_list: str, *words: str) -> Iterator[str]:
    flags = [word for word in words if word.startswith("--config.")]
    overrides = dict(flag.removeprefix("--config.").split("=", 1) for flag in flags)
    seeds = seed_list.split(",") if seed_list else []
    if not all(seed.isdecimal() for seed in seeds):
        raise InputError(f"--seeds is {seed_list!r}, but must be whole numbers with commas, such as 1,2,3")
    if seeds and "seed" in overrides:
        raise InputError("give --seeds or --config.seed, not both")
    for preset in choose([word for word in words if word not in flags]):
        for seed in dict.fromkeys(str(int(seed)) for seed in seeds) or [""]:
            config = load_config(f"{PAPER}:{preset}", overrides | ({"seed": seed} if seed else {}))
            name = f"{preset}-seed{seed}" if seed else preset
            yield f"{'done' if is_done(RunFolder(Path(out, name)), config) else 'due'} {name} {preset} {seed}"


if __name__ == "__main__":
    try:
        print("\n".join(plan(*sys.argv[1:])))
    except InputError as error:
        print(f"reproduce.sh: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
