"""Progress bars on standard error."""

import sys

from tqdm import tqdm

from maze_jax.devices import cluster


def progress_bar(total: int | None, unit: str, *, initial: int = 0, delay: float = 0) -> tqdm:
    """Returns a bar that process 0 alone draws, and seldom where standard error is a log file."""
    return tqdm(
        total=total,
        initial=initial,
        unit=unit,
        delay=delay,
        dynamic_ncols=True,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 15,
        maxinterval=60,
        disable=not cluster.is_leader(),
    )
