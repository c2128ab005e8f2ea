"""Where a world model's walks come from: each split's files or, without any, the generator."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.families import Family
from maze_jax.config.options import HeldOut
from maze_jax.config.world import WalkOptions
from maze_jax.data.splits import HELD_OUT, LoadedSplit, SplitName, Splits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.io.finding import find_files
from maze_jax.io.reader import Objects, Source, objects
from maze_jax.reporting.reports import GIVEN
from maze_jax.scoring.leaks import warn_of_overlap
from maze_jax.training.result import split_to_score
from maze_jax.trees import take
from maze_jax.world.data.dataset import WalkDataset, check_set_fits, make_dataset
from maze_jax.world.data.own_worlds import digests_of, open_families, open_pinned_world, pins_of
from maze_jax.world.data.sources import files_for, generated_dataset, hold_out
from maze_jax.world.data.stream import GENERATOR_VERSION, Stream
from maze_jax.world.data.walks import Walk, layout_splits, walk_fingerprints
from maze_jax.world.predictor import Predictor
from maze_jax.world.scores.seen import TrainedLayouts

_COUNT = "--count, or config.data.eval_size"


class EvalSet(NamedTuple):
    """Records to score, and the split that a result names for them."""

    dataset: WalkDataset
    split: str
    is_generated: bool


class WalkSplits(Splits[WalkDataset]):
    """The training, validation and test walks of a run. Each is checked to be one that the model can take.

    Args:
        predictor: the model that will read the walks.
        provenance: what a stored run kept about its data, or None for a new run.
        depth: the number of actions of a trace, instead of `config.data.depth`.
        read_objects: turns sources into JSON objects, and may refuse some.
    """

    def __init__(
        self,
        predictor: Predictor,
        provenance: Json | None,
        depth: int | None = None,
        read_objects: Callable[[Sequence[Source]], Objects] = objects,
    ) -> None:
        self.config = predictor.config
        data = self.config.data
        super().__init__(data, provenance, depth or data.depth, data.depth)
        self.predictor = predictor
        self._read_objects = read_objects
        self._generated: dict[HeldOut, WalkDataset] = {}
        # A stored run's pools and generators must be what they were.
        stored_worlds = (provenance or {}).get("worlds", {})
        self.open_world = functools.cache(functools.partial(open_pinned_world, stored_worlds))

    # Training

    @functools.cached_property
    def training_set(self) -> WalkDataset | None:
        """The records of the training files, or a fixed generated set. None stands for the endless stream."""
        loaded = self.from_files("train")
        if loaded:
            return loaded.records
        data = self.config.data
        check_set_fits("config.data.size", data.size, self.families("families"))
        if not data.size:
            return None
        return generated_dataset(self._training_stream(), data.size, data.seed, Split.TRAIN)

    def training_sample(self, count: int) -> Walk:
        """Returns walks like those that the run trains on."""
        loaded = self.from_files("train")
        if loaded:
            rows = np.linspace(0, len(loaded.records) - 1, count).astype(int)
            return take(loaded.records.walks, rows)
        return self._training_stream().first(count, self.config.data.seed, Split.TRAIN)

    def splits_from_files(self) -> list[SplitName]:
        """Returns the names of the splits that are not generated."""
        names: list[SplitName] = ["train", *HELD_OUT]
        return [split for split in names if self.from_files(split)]

    def check(self) -> None:
        """Reads every split's files, refuses what the model cannot take, and warns of wrong labels."""
        data = self.config.data
        from_files = self.splits_from_files()
        if "train" not in from_files:
            self.predictor.check_families(self.families("families", Split.TRAIN))
        for split in HELD_OUT:
            if split not in from_files:
                families = self.families("eval_families", Split.named(split))
                self._check_generated(families, data.eval_size, "config.data.eval_size")
        for loaded in map(self.from_files, from_files):
            assert loaded is not None
            loaded.records.warn_of_wrong_labels()
        if "train" not in from_files and data.train_shards:
            reason = f"{data.root} lacks the released shards" if data.root else "No --config.data.root was given"
            logging.warning("%s, so this run generates sets of the same size. It is not a reproduction.", reason)

    def warn_of_overlap(self) -> None:
        """Warns if the splits share records or layouts. Splits that are all generated share none."""
        if not self.splits_from_files():
            return
        datasets = {"valid": self.held_out("valid"), "test": self.held_out("test")}
        if self.from_files("valid") and datasets["valid"].digest() == datasets["test"].digest():
            del datasets["test"]  # The run has no test split of its own, and its result says so.
        if self.training_set:
            datasets["train"] = self.training_set
        walks = {name: dataset.walks for name, dataset in datasets.items() if dataset.has_maps}
        warn_of_overlap(walks, walk_fingerprints, layout_splits)

    def describe(self) -> Json:
        """Returns the provenance of the data, by which a run tells on resuming that its data is the same."""
        from_files = self.splits_from_files()
        train_families = () if "train" in from_files else self.families("families")
        eval_families = () if set(HELD_OUT) <= set(from_files) else self.families("eval_families")
        if "train" in from_files:
            origin = "released" if self.config.data.root else "files"
        else:
            origin = "generated" if self.training_set else "stream"

        digests = self._split_digest("train", train_families), self._split_digest("valid", eval_families)
        provenance: Json = {"data_digest": ", ".join(digests), "held_out": self.held_out_digests(), "data": origin}
        if self.training_set:
            provenance["examples"] = len(self.training_set)
        worlds = pins_of(train_families + eval_families)
        if worlds:
            provenance["worlds"] = worlds
        return provenance

    def trained_layouts(self) -> TrainedLayouts | None:
        """Returns the layouts of the training data, or None for traces without maps."""
        stored = self.provenance or {}
        if stored.get("data") in ("files", "released") and "data_digest" in stored:
            loaded = self.from_files("train")
            if not loaded or not str(stored["data_digest"]).startswith(loaded.records.digest()):
                raise InputError("its training files are gone, or have changed.")
        if self.training_set is None:
            return TrainedLayouts.of_stream(self.families("families"))
        return TrainedLayouts.of_walks(self.training_set.walks) if self.training_set.has_maps else None

    # Evaluation

    def held_out(self, split: HeldOut) -> WalkDataset:
        """Returns the split's files or, without any, random walks on that split's layouts."""
        loaded = self.from_files(split)
        if loaded:
            return loaded.records
        if split not in self._generated:
            self._generated[split] = self._generate(split, WalkOptions())
        return self._generated[split]

    def eval_set(self, split: HeldOut) -> EvalSet:
        """Returns one of the run's own held-out splits."""
        return EvalSet(self.held_out(split), split, is_generated=not self.from_files(split))

    def choose(self, options: WalkOptions) -> EvalSet:
        """Returns the records that the options ask for: files, newly generated walks, or a split of the run's."""
        if options.data:
            chosen = EvalSet(self.read_checked(options.data), GIVEN, is_generated=False)
        elif options.generating:
            split = options.split or "test"
            chosen = EvalSet(self._generate(split, options), split, is_generated=True)
        else:
            chosen = self.eval_set(split_to_score(options.split, self.provenance))
        if not chosen.is_generated:
            chosen.dataset.warn_of_wrong_labels()
        return chosen

    def longest_walks(self, split: Split, options: WalkOptions) -> Walk:
        """Returns walks on the held-out families that all have the longest horizon, under the training policy."""
        count, seed = self._count_and_seed(options)
        families = self._eval_families(split, options)
        horizon = max(family.horizon or 1 for family in families)
        families = tuple(dict.fromkeys(dataclasses.replace(family, horizon=horizon) for family in families))
        self._check_generated(families, count, _COUNT)
        return Stream(families, self.config.task, self.config.data.policy).first(count, seed, split)

    # Files

    def named_files(self, split: SplitName) -> Sequence[str]:
        return find_files(files_for(self.config, "train" if self._is_part_of_training(split) else split))

    def from_files(self, split: SplitName) -> LoadedSplit[WalkDataset] | None:
        if split == "test" and not (self.config.data.test_files or self.predictor.simulator.generates_mazes):
            # No test set can be generated. `has_test_split` knows this case by the two equal digests.
            split = "valid"
        return super().from_files(split)

    def read(self, split: SplitName, files: Sequence[str], depth: int) -> WalkDataset:
        dataset = super().read(split, files, depth)
        if not self._is_part_of_training(split):
            return dataset
        train, valid = hold_out(dataset)
        return valid if split == "valid" else train

    def parse(self, files: Sequence[str], depth: int) -> WalkDataset:
        if depth == self.depth:
            return self.read_checked(files)
        # At another depth the records serve only to compare a digest, so the model need not fit them.
        return make_dataset(
            objects(files), self.predictor.answers, self.predictor.simulator, depth=depth, needs_maps=False
        )

    def digest(self, records: WalkDataset) -> str:
        return records.digest()

    def read_checked(self, sources: Sequence[Source]) -> WalkDataset:
        """Returns the records, with traces cut at the depth. It refuses them unless the model can take every one."""
        return self.predictor.read(self._read_objects(sources), depth=self.depth)

    def _is_part_of_training(self, split: SplitName) -> bool:
        """With `config.data.holdout`, training and validation each take a part of the training files."""
        return self.config.data.holdout and split != "test"

    def _split_digest(self, split: SplitName, families: Iterable[Family]) -> str:
        loaded = self.from_files(split)
        if loaded:
            return loaded.records.digest()
        return " ".join([f"generator {GENERATOR_VERSION}", *digests_of(families).values()])

    # The generator

    def families(self, key: Literal["families", "eval_families"], split: Split | None = None) -> tuple[Family, ...]:
        """Returns the families under a key of `config.data`, opened as by `open_families`."""
        return self.open_families(self.config.sets(key), split)

    def open_families(self, families: Iterable[Family], split: Split | None = None) -> tuple[Family, ...]:
        """Reads the user's own worlds among the families. If a split is given, each must have mazes of it."""
        self.predictor.simulator.require_rules("generating mazes")
        return open_families(families, split, self.open_world)

    def _training_stream(self) -> Stream:
        return Stream(self.families("families"), self.config.task, self.config.data.policy)

    def _generate(self, split: HeldOut, options: WalkOptions) -> WalkDataset:
        count, seed = self._count_and_seed(options)
        families = self._eval_families(Split.named(split), options)
        self._check_generated(families, count, _COUNT)
        stream = Stream(families, self.config.task, options.policy or "random")
        return generated_dataset(stream, count, seed, Split.named(split))

    def _count_and_seed(self, options: WalkOptions) -> tuple[int, int]:
        data = self.config.data
        seed = data.seed if options.seed is None else options.seed
        return options.count or data.eval_size, seed

    def _eval_families(self, split: Split, options: WalkOptions) -> tuple[Family, ...]:
        """Returns the families that the options name, or else the run's held-out ones, each with a horizon."""
        config = self.config
        if options.horizon and config.task != "seq":
            raise InputError("--horizon is for the seq task; traces take --depth")
        if options.family:
            with about("--family"):
                families = config.with_horizons(options.family)
        else:
            families = config.sets("eval_families")
        if options.horizon:
            # Families that differed only in their horizon become one.
            families = list(dict.fromkeys(dataclasses.replace(each, horizon=options.horizon) for each in families))
        if config.is_text:
            families = [dataclasses.replace(each, horizon=self.depth) for each in families]
        return self.open_families(families, split)

    def _check_generated(self, families: Sequence[Family], count: int, subject: str) -> None:
        self.predictor.check_families(families)
        check_set_fits(subject, count, families)
