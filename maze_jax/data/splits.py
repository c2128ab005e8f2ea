"""A run's held-out files: where they were and what they held, so that a score is of the records that it names."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from maze_jax.aliases import Json
from maze_jax.errors import InputError
from maze_jax.io.opening import STANDARD_INPUT
from maze_jax.io.storage import is_remote

_ADVICE = "To score other records, name them with --data"


class FileDigest(NamedTuple):
    """`digest` is that of the records, with traces cut at `depth`. An older run knows no files, and no test digest."""

    files: Sequence[str]
    digest: str | None
    depth: int


def pin(files: Sequence[str], digest: str, depth: int = 0) -> dict[str, object]:
    """What `run.json` keeps of one split."""
    places = [file if is_remote(file) or file == STANDARD_INPUT else str(Path(file).absolute()) for file in files]
    return FileDigest(places, digest, depth)._asdict()


def stored_pin(provenance: Json, split: str, *, is_named: bool) -> FileDigest | None:
    """None if the split was generated. `is_named` says whether the run's config names files for it."""
    try:
        if "held_out" in provenance:
            return FileDigest(**provenance["held_out"][split]) if split in provenance["held_out"] else None
        digest = provenance.get("data_digest", "").partition(", ")[2] if split == "valid" else ""
    except (TypeError, AttributeError):
        raise InputError("the run's run.json is damaged: its facts do not describe its data") from None
    return (
        FileDigest((), digest or None, provenance["depth"])
        if (digest or is_named) and not digest.startswith("generator")
        else None
    )


def find_pinned(
    pinned: FileDigest,
    named: Callable[[], Sequence[str]],
    digest_of: Callable[[Sequence[str]], str],
    advice: str = _ADVICE,
) -> Sequence[str]:
    """The files that hold the records: as the config names them from here, or else where they were."""
    problem = "they are not here"
    for candidate in (named, lambda: pinned.files):
        try:
            if files := candidate():
                if pinned.digest is None or digest_of(files) == pinned.digest:
                    return files
                problem = f"the records of {', '.join(files[:3])} differ from those that the run began with"
        except InputError as error:
            problem = str(error)
    raise InputError(f"{problem}. {advice}")
