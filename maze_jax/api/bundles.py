"""Writing generated mazes as the game's own files."""

import json
import os
import re
from collections.abc import Sequence

from maze_jax.api.outputs import output_folder
from maze_jax.config.fields import convert
from maze_jax.config.options import RecordOptions
from maze_jax.devices.progress import progress_bar
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.io.guard import outputs_guarded
from maze_jax.io.storage import write_whole
from maze_jax.reporting.reports import Written
from maze_jax.text.bundle_writer import bundle_of
from maze_jax.trees import take
from maze_jax.world.data.family_mazes import family_mazes, open_whole

_NUMBERED = re.compile(r"[0-9]{4,}\.json")


@in_32_bits
@outputs_guarded()
def write_bundles(
    out: str | os.PathLike[str],
    family: str | Sequence[str],
    count: int,
    *,
    split: str = "train",
    seed: int = 0,
    overwrite: bool = False,
) -> Written:
    """Writes mazes as bundles, named from `0000.json` on. The same arguments give the same bytes.

    Args:
        out: the folder.
        family: the family of the mazes, such as `stage:EXTENDED/boat` or `4x5-mixed`. Several families take turns,
            as do the stages of one.
        count: the number of mazes.
        split: `train`, `valid` or `test`, which share no layout.
        seed: the seed of the set.
        overwrite: whether to replace the numbered bundles that the folder has.
    """
    options = RecordOptions.of(family=family, seed=seed)
    count = convert("count", int, count, 1)
    folder = output_folder(out, "[0-9][0-9][0-9][0-9]*.json")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but bundles need a folder")
    earlier = sorted(file for file in folder.glob("*.json") if _NUMBERED.fullmatch(file.name))
    if earlier and not overwrite:
        raise InputError(f"{earlier[0]} exists; add --overwrite to replace the folder's numbered bundles")

    families = open_whole(options.family or [""], Split.named(split))
    drawn = family_mazes(families, count, Split.named(split), options.seed or 0)
    digits = max(4, len(str(count - 1)))  # So that the names sort in order.
    contents = {}  # All are made first, so that a refusal leaves the folder as it was.
    for row in range(count):
        with about(drawn.names[row]):
            bundle = bundle_of(take(drawn.mazes, row), drawn.configs[row])
        contents[f"{row:0{digits}}.json"] = json.dumps(bundle).encode() + b"\n"
    with progress_bar(count, "maze", delay=2) as bar:
        for name, content in contents.items():
            write_whole(folder / name, content)
            bar.update()
    for file in earlier:
        if file.name not in contents:
            file.unlink()
    return Written(message=f"Wrote {count:,} mazes to {folder}", records=count, out=str(folder))
