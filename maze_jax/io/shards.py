"""Writing records: one file, or a folder of numbered shards with a manifest. docs/data.md gives the format."""

import contextlib
import dataclasses
import gzip
import hashlib
from collections.abc import Iterable, Sequence
from typing import IO, cast

from etils import epath

from maze_jax.errors import InputError
from maze_jax.io import parquet
from maze_jax.io.storage import named_in, read_versioned, whole_file, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_SHARDS = "shard-*-of-*.jsonl*"
SHARD_PATTERNS = ("shard-*-of-*.jsonl", "shard-*-of-*.jsonl.gz")


def write_records(path: epath.Path, chunks: Iterable[bytes]) -> None:
    """Writes JSON Lines, or Parquet or gzip if the name ends so.

    The gzip data holds no time or name, so the bytes repeat.
    """
    with contextlib.ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile = stack.enter_context(whole_file(path))
        if path.suffix.lower() == parquet.SUFFIX:
            return parquet.write_rows(cast(IO[bytes], file), chunks)
        if path.suffix == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        for chunk in chunks:
            file.write(chunk)


def has_manifest(folder: epath.Path) -> bool:
    """Returns whether the folder has a manifest of ours. Other programs use the same name."""
    if not (folder / MANIFEST).exists():
        return False
    return any(folder.glob(_SHARDS)) or b'"shard_size"' in (folder / MANIFEST).read_bytes()


def listed_shards(folder: epath.Path) -> list[epath.Path]:
    """Returns the shards in a folder's manifest, if it has one. An unfinished or damaged set is refused."""
    if not has_manifest(folder):
        return []
    shards = read_versioned(folder / MANIFEST, FORMAT_VERSION).get("shards")
    if not shards:
        raise InputError(f"{folder} is unfinished: run the same `generate` command again")
    try:
        checksums = {named_in(folder, shard["file"]): shard["sha256"] for shard in shards}
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error!r}") from None
    for path, expected in checksums.items():
        if not path.exists() or checksum(path) != expected:
            raise InputError(f"{path} is missing, or differs from its checksum in {MANIFEST}")
    return list(checksums)


def checksum(path: epath.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class ShardedSet:
    """A folder of shards. `settings` are whatever else decides the records."""

    folder: epath.Path
    records: int
    shard_size: int
    gzip: bool
    settings: dict[str, object]

    def __len__(self) -> int:
        return -(-self.records // self.shard_size)

    def path(self, shard: int) -> epath.Path:
        suffix = ".jsonl.gz" if self.gzip else ".jsonl"
        return self.folder / f"shard-{shard:05d}-of-{len(self):05d}{suffix}"

    def numbers(self, shard: int) -> range:
        return range(self.records)[shard * self.shard_size : (shard + 1) * self.shard_size]

    def replacement(self) -> "ShardedSet":
        """Returns where to write the set, so that one that is finished stays until this one is whole."""
        return dataclasses.replace(self, folder=self.folder / ".replacement")

    def is_taken(self) -> bool:
        return any(self.folder.glob(_SHARDS))

    def is_begun(self) -> bool:
        manifest = self.folder / MANIFEST
        return manifest.exists() and self._header().items() <= read_versioned(manifest, FORMAT_VERSION).items()

    def adopt(self, checksums: Sequence[str]) -> None:
        """Puts the finished replacement in the place of the earlier set."""
        new = self.replacement()
        earlier = set(self.folder.glob(_SHARDS))
        for shard in range(len(self)):
            new.path(shard).replace(self.path(shard))
        self.finish(checksums)
        for path in earlier - set(map(self.path, range(len(self)))):
            path.unlink()
        new.folder.rmtree()

    def begin(self, *, overwrite: bool) -> list[str]:
        """Claims the folder. Gives the checksums of an earlier run of the same command, if that one finished."""
        manifest = self.folder / MANIFEST
        for leftover in list(self.folder.glob(".shard-*.partial")):
            leftover.unlink()
        if overwrite:
            for shard in list(self.folder.glob(_SHARDS)):
                shard.unlink()
        elif manifest.exists():
            stored = read_versioned(manifest, FORMAT_VERSION)
            changed = [key for key, value in self._header().items() if stored.get(key) != value]
            if changed:
                raise InputError(f"{self.folder} holds a set with another {', '.join(changed)}; add --overwrite")
            return [shard["sha256"] for shard in stored.get("shards", [])]
        elif self.is_taken():
            raise InputError(f"{self.folder} holds shards without a manifest; add --overwrite")
        write_json(manifest, self._header())
        return []

    def finish(self, checksums: Sequence[str]) -> None:
        shards = [
            {"file": self.path(shard).name, "records": len(self.numbers(shard)), "sha256": sha256}
            for shard, sha256 in enumerate(checksums)
        ]
        write_json(self.folder / MANIFEST, self._header() | {"shards": shards})

    def _header(self) -> dict[str, object]:
        sizes = {"records": self.records, "shard_size": self.shard_size, "gzip": self.gzip}
        return {"format_version": FORMAT_VERSION, **self.settings, **sizes}
