"""A run's files, by split. A run keeps a digest of its held-out records, so a later score is of the same records."""

import abc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.options import HeldOut
from maze_jax.errors import InputError, about
from maze_jax.io.finding import find_files
from maze_jax.io.opening import STANDARD_INPUT
from maze_jax.io.storage import is_remote

Records = TypeVar("Records")
SplitName = Literal["train", "valid", "test"]
HELD_OUT: tuple[HeldOut, ...] = ("valid", "test")


class FileDigest(NamedTuple):
    """Where some files were, and the digest of their records with traces cut at `depth`.

    The oldest runs kept no places, and no digest of their test records.
    """

    files: Sequence[str]
    digest: str | None
    depth: int

    @classmethod
    def of(cls, files: Sequence[str], digest: str, depth: int = 0) -> "FileDigest":
        """Notes the files by absolute paths, so that they are found again from any folder."""
        places = [file if is_remote(file) or file == STANDARD_INPUT else str(Path(file).absolute()) for file in files]
        return cls(places, digest, depth)

    def locate(
        self, named: Callable[[], Sequence[str]], digest_of: Callable[[Sequence[str]], str], advice: str
    ) -> Sequence[str]:
        """Returns the files that hold these records: those that `named` finds, or else those at the old places."""
        problem = "they are not here"
        for candidate in (named, lambda: self.files):
            try:
                files = candidate()
                if not files:
                    continue
                if self.digest is None or digest_of(files) == self.digest:
                    return files
                problem = f"the records of {', '.join(files[:3])} differ from those that the run began with"
            except InputError as error:
                problem = str(error)
        raise InputError(f"{problem}. {advice}")


class FileKeys(Protocol):
    """The keys of a task's `config.data` that name files."""

    @property
    def train_files(self) -> Sequence[str]: ...
    @property
    def valid_files(self) -> Sequence[str]: ...
    @property
    def test_files(self) -> Sequence[str]: ...


class LoadedSplit(NamedTuple, Generic[Records]):
    files: Sequence[str]
    records: Records


class Splits(abc.ABC, Generic[Records]):
    """Finds each split's files and reads them once. A subclass says how to `parse` and `digest` its records.

    Args:
        data: the run's `config.data`.
        provenance: what a stored run kept about its data, or None for a new run.
        depth: for traces, the number of actions to read.
        trained_depth: for traces, the run's own `config.data.depth`.
    """

    def __init__(self, data: FileKeys, provenance: Json | None, depth: int = 0, trained_depth: int = 0) -> None:
        self.provenance = provenance
        self.depth = depth
        self._file_keys = data
        self._trained_depth = trained_depth
        self._parsed: dict[tuple, Records] = {}
        self._loaded: dict[SplitName, LoadedSplit[Records] | None] = {}

    @abc.abstractmethod
    def parse(self, files: Sequence[str], depth: int) -> Records:
        """Returns the records of these files."""

    @abc.abstractmethod
    def digest(self, records: Records) -> str:
        """Returns a digest of the records. Stored runs hold such digests, so its values may never change."""

    def named_files(self, split: SplitName) -> Sequence[str]:
        """Returns the files that the config names for a split. Without any, the split is generated."""
        return find_files(getattr(self._file_keys, f"{split}_files"))

    def read(self, split: SplitName, files: Sequence[str], depth: int) -> Records:
        """Returns the records of these files that belong to the split, which by default are all."""
        key = (tuple(files), depth)
        if key not in self._parsed:
            self._parsed[key] = self.parse(files, depth)
        return self._parsed[key]

    def from_files(self, split: SplitName) -> LoadedSplit[Records] | None:
        """Returns a split's files and records, or None if the split is generated.

        Raises:
            InputError: a stored run's held-out records are gone, or have changed since it began.
        """
        if split not in self._loaded:
            files = self._find(split)
            self._loaded[split] = LoadedSplit(files, self.read(split, files, self.depth)) if files else None
        return self._loaded[split]

    def held_out_digests(self) -> Json:
        """Returns what `run.json` keeps, as `held_out`, of the held-out splits that come from files."""
        digests = {}
        for split in HELD_OUT:
            loaded = self.from_files(split)
            if loaded:
                digests[str(split)] = FileDigest.of(loaded.files, self.digest(loaded.records), self.depth)._asdict()
        return digests

    def _find(self, split: SplitName) -> Sequence[str]:
        if self.provenance is None or split == "train":
            return self.named_files(split)
        stored = self._stored_digest(self.provenance, split)
        if stored is None:
            return ()
        if stored.digest is None:
            logging.warning("The run kept no digest of its %s files, so a change to them goes unnoticed.", split)
        with about(f"the run's {split} files"):
            return stored.locate(
                lambda: self.named_files(split),
                lambda files: self.digest(self.read(split, files, stored.depth)),
                "To score other records, name them with --data",
            )

    def _stored_digest(self, provenance: Json, split: HeldOut) -> FileDigest | None:
        """Returns what the run kept of a split's files, or None if it generated the split."""
        try:
            if "held_out" in provenance:
                kept = provenance["held_out"]
                return FileDigest(**kept[split]) if split in kept else None
            # The oldest runs have only `data_digest`: that of training, a comma, and that of validation.
            digest = provenance.get("data_digest", "").partition(", ")[2] if split == "valid" else ""
        except (TypeError, AttributeError):
            raise InputError("the run's run.json is damaged: its facts do not describe its data") from None
        is_named = bool(getattr(self._file_keys, f"{split}_files"))
        if digest.startswith("generator") or not (digest or is_named):
            return None
        return FileDigest((), digest or None, self._trained_depth)
