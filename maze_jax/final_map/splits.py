"""Where a run's walks come from: each split's files or, without any, its worlds."""

import functools
import json
from collections.abc import Sequence

import jax
import msgspec
import numpy as np

from maze_jax.aliases import Json
from maze_jax.config.final_map import FinalMapData, FinalMapOptions
from maze_jax.config.grid_worlds import BUILTIN_WORLDS, WorldName
from maze_jax.config.options import HeldOut
from maze_jax.data.splits import HELD_OUT, LoadedSplit, SplitName, Splits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.final_map.base import Vocabulary
from maze_jax.final_map.walks import WalkSet, check_set_fits, digest_of, translate_walks
from maze_jax.grid_worlds import GridWorld, Walk, check_world, load_world, make_walks, split_of_grid
from maze_jax.grid_worlds.boards import read_boards
from maze_jax.grid_worlds.contract import MAX_SYMBOLS
from maze_jax.grid_worlds.records import Record, read_records, to_grid
from maze_jax.io.reader import Place, Source
from maze_jax.trees import Array

Found = Sequence[tuple[Place, Record]]

_PROBED_WALKS = 64  # Of each training world. Their digest tells whether its code has changed.


class TrainedOn(msgspec.Struct, frozen=True):
    """What a run keeps about its training data, so that it can be used without the world's code or the files.

    Attributes:
        vocabulary: the symbols and actions.
        layout: the symbols that make a layout, or none if the whole first map does.
        sizes: the rows and columns of the boards.
        maps: for a run on files, the `map_label` of each first map. A run on worlds drew their `train` split.
    """

    vocabulary: Vocabulary
    layout: str = ""
    sizes: frozenset[tuple[int, int]] = frozenset()
    maps: frozenset[str] = frozenset()

    @property
    def canvas(self) -> tuple[int, int]:
        return max(rows for rows, _ in self.sizes), max(columns for _, columns in self.sizes)

    def layout_labels(self, grids_NHW: Array) -> list[str]:
        """Returns a label for each grid, which is equal where the layout is."""
        counts = np.array([symbol in self.layout or not self.layout for symbol in self.vocabulary.symbols])
        return [map_label(grid) for grid in np.where(counts[grids_NHW], grids_NHW, len(counts))]

    def contains(self, grids_NHW: Array) -> np.ndarray:
        """Returns whether training could have drawn the layout of each grid."""
        if not self.maps and grids_NHW.shape[1:] in self.sizes:
            split_of = functools.partial(split_of_grid, symbols=self.vocabulary.symbols, layout=self.layout)
            return np.asarray(jax.jit(jax.vmap(split_of))(grids_NHW)) == Split.TRAIN
        return np.array([label in self.maps for label in self.layout_labels(grids_NHW)])


class FinalMapSplits(Splits[Found]):
    """The training, validation and test walks of a run."""

    def __init__(self, data: FinalMapData, provenance: Json | None, stored: TrainedOn | None) -> None:
        super().__init__(data, provenance)
        self.data = data
        self._stored = stored
        self._held_out: dict[HeldOut, WalkSet] = {}

    def parse(self, files: Sequence[str], depth: int) -> Found:
        return read_answered(files)

    def digest(self, records: Found) -> str:
        return digest_of(json.dumps(record.to_fields()).encode() for _, record in records)

    def from_files(self, split: SplitName) -> LoadedSplit[Found] | None:
        if split == "test" and self.data.train_files and not self.data.test_files:
            # No test set can be generated. `has_test_split` knows this case by the two equal digests.
            split = "valid"
        return super().from_files(split)

    @functools.cached_property
    def worlds(self) -> list[GridWorld]:
        """The training worlds."""
        with about("config.data.families"):
            worlds = [load_world(name) for name in self.data.families]
            if len({(world.symbols, tuple(world.actions), world.layout) for world in worlds}) > 1:
                raise InputError("the worlds of one run must have the same symbols, actions and layout")
        return worlds

    @property
    def horizons(self) -> list[int]:
        """The longest training walk in each world."""
        return [WorldName.parse(name).horizon or self.data.horizon for name in self.data.families]

    @functools.cached_property
    def trained_on(self) -> TrainedOn:
        if self._stored:
            return self._stored
        loaded = self.from_files("train")
        if not loaded:
            world = self.worlds[0]
            vocabulary = Vocabulary(world.symbols, tuple(world.actions))
            return TrainedOn(vocabulary, world.layout, sizes=frozenset(map(check_world, self.worlds)))

        records = [record for _, record in loaded.records]
        symbols = "".join(
            sorted({symbol for record in records for symbol in "".join(record.first + (record.final or ()))})
        )
        if len(symbols) > MAX_SYMBOLS:
            raise InputError(f"the training maps have {len(symbols):,} symbols, above the limit of {MAX_SYMBOLS}")
        actions = tuple(sorted({action for record in records for action in record.actions}))
        maps = frozenset(map_label(to_grid(record.first, symbols)) for record in records)
        return TrainedOn(Vocabulary(symbols, actions), sizes=frozenset(record.shape for record in records), maps=maps)

    def describe(self) -> Json:
        """Returns the provenance of the data, by which a run tells on resuming that its data is the same."""
        loaded = self.from_files("train")
        held_out = self.held_out_digests()
        if loaded:
            digest = f"{self.digest(loaded.records)}, {held_out['valid']['digest']}"
            return {"data": "files", "data_digest": digest, "held_out": held_out, "examples": len(loaded.records)}
        pairs = zip(self.worlds, self.horizons, strict=True)
        samples = [make_walks(world, _PROBED_WALKS, horizon, split=Split.TRAIN) for world, horizon in pairs]
        provenance: Json = {"data": "stream", "data_digest": _digest_of_walks(samples), "held_out": held_out}
        sources = {WorldName.parse(name).source for name in self.data.held_out_families}
        if not sources <= set(BUILTIN_WORLDS.values()):
            generated = [split for split in HELD_OUT if split not in held_out]
            provenance["generated"] = {split: _digest_of_set(self.held_out(split)) for split in generated}
        return provenance

    def walks_of(self, found: Found) -> WalkSet:
        return WalkSet.of_records(found, self.trained_on.vocabulary)

    def held_out(self, split: HeldOut) -> WalkSet:
        """Returns the split's files or, without any, walks on that split's layouts."""
        if split not in self._held_out:
            loaded = self.from_files(split)
            walks = self.walks_of(loaded.records) if loaded else self.generate(split, FinalMapOptions())
            stored = (self.provenance or {}).get("generated", {}).get(split)
            if stored and stored != _digest_of_set(walks):
                raise InputError(
                    f"the run's world now gives other {split} walks than in training, so its code has changed. "
                    "Restore it, or score new walks with --family"
                )
            self._held_out[split] = walks
        return self._held_out[split]

    def families(self, asked: Sequence[str] | None) -> Sequence[str]:
        """Returns the names of the worlds to score in."""
        if not asked and self.data.train_files:
            raise InputError("the run was trained on files, so it has no world: name one with --family")
        return asked or self.data.held_out_families

    def generate(self, split: HeldOut, options: FinalMapOptions) -> WalkSet:
        """Returns new walks, shared evenly among the worlds."""
        names = self.families(options.family)
        stacks = []
        for index, name in enumerate(names):
            levels = read_boards(options.levels, load_world(name)) if options.levels else None
            count = options.count or (self.data.eval_size if levels is None else len(levels))
            share = len(range(index, count, len(names)))
            if share:
                with about(name):
                    stacks.append((name, self._generate(name, share, split, levels, options)))
        return WalkSet.of_worlds(stacks)

    def _generate(
        self, name: str, count: int, split: HeldOut, levels: np.ndarray | None, options: FinalMapOptions
    ) -> Walk:
        parsed = WorldName.parse(name)
        world = load_world(name)
        horizon = options.horizon or parsed.horizon or self.data.horizon
        rows, columns = check_world(world) if levels is None else levels.shape[1:]
        check_set_fits(count, rows, columns, horizon)
        walks = make_walks(
            world,
            count,
            horizon,
            split=Split.named(split),
            seed=self.data.seed if options.seed is None else options.seed,
            min_events=parsed.min_events,
            starts=levels,
        )
        return translate_walks(walks, world, self.trained_on.vocabulary)


def read_answered(sources: Sequence[Source]) -> Found:
    """Returns records, and refuses any that lacks its target."""
    found = list(read_records(sources))
    if not found:
        raise InputError("there are no records")
    for place, record in found:
        if not record.is_answered:
            raise InputError(f"{place}: the record has no target")
    return found


def _digest_of_walks(stacks: Sequence[Walk]) -> str:
    return digest_of(array.tobytes() for array in jax.tree.leaves(stacks))


def _digest_of_set(walks: WalkSet) -> str:
    return _digest_of_walks([stack for _, stack in walks.stacks])


def map_label(grid_HW: np.ndarray) -> str:
    return digest_of([repr(grid_HW.shape).encode(), grid_HW.astype(np.uint8).tobytes()])[:16]
