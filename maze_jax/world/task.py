"""The three prediction tasks: the position after one action or many, and the sentence after each."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Self, cast

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.families import Family
from maze_jax.config.world import WorldConfig
from maze_jax.data.splits import find_pinned, pin, stored_pin
from maze_jax.devices.memory import check_batch_fits, check_weights_fit
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.io.finding import find_files
from maze_jax.io.reader import Objects, Source, objects
from maze_jax.models.base import WorldModel
from maze_jax.models.loading import default_options, typed_options
from maze_jax.models.sizing import match_parameters
from maze_jax.nn.spec import Shapes
from maze_jax.reporting.reports import GIVEN, Prediction
from maze_jax.reporting.scene import Mistake
from maze_jax.scoring.leaks import warn_of_overlap
from maze_jax.scoring.suite import SuiteReport, score_sets
from maze_jax.training.objective import Weights
from maze_jax.training.request import GENERATOR_OPTIONS, Request
from maze_jax.training.result import split_to_score
from maze_jax.training.task import HeldOut, Task
from maze_jax.trees import take
from maze_jax.world.analysis.certify import certify, check_certifiable
from maze_jax.world.answers.position import needs_our_rules
from maze_jax.world.code_probe import WorldProbe
from maze_jax.world.data.dataset import WalkDataset, check_set_fits, load_dataset, make_dataset, row_bytes
from maze_jax.world.data.own_worlds import OwnFamily, digests_of, open_families, open_pinned_world, pins_of
from maze_jax.world.data.sources import DatasetSource, StreamSource, files_for, generated_dataset, hold_out
from maze_jax.world.data.stream import GENERATOR_VERSION, Stream
from maze_jax.world.data.walks import Shape, Walk, layout_splits, walk_fingerprints
from maze_jax.world.notes import note_on_training, protocol_note
from maze_jax.world.objective import WorldObjective
from maze_jax.world.predictor import Predictor
from maze_jax.world.scores.reports import PositionScores, TraceScores, WorldScores
from maze_jax.world.scores.seen import TrainedLayouts
from maze_jax.world.scores.statistics import warn_of_wrong_labels
from maze_jax.world.suite import walk_sets

_COUNT = "--count, or config.data.eval_size"
_TRACE_OPTIONS = ("depth", "context", "free_running")
_OPTIONS = (*GENERATOR_OPTIONS, "data", "split", "certify", "mistakes")
_Split = Literal["train", "valid", "test"]
_Key = Literal["families", "eval_families"]


class _Loaded(NamedTuple):
    files: Sequence[str]
    dataset: WalkDataset


class Asked(NamedTuple):
    """Records to score, and the split that a result names for them."""

    dataset: WalkDataset
    split: str
    is_generated: bool


@dataclasses.dataclass(frozen=True, eq=False)
class WorldTask(Task):
    """`trained_as` is the run's own task, if this one has other keys of `config.data`."""

    config: WorldConfig
    trained_as: "WorldTask | None" = None

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.config)

    @property
    def scores_type(self) -> type[WorldScores]:
        return TraceScores if self.config.is_text else PositionScores

    def resolved_config(self) -> WorldConfig:
        model = dataclasses.replace(
            self.config.model, options=default_options(self.config) | typed_options(self.config)
        )
        return match_parameters(dataclasses.replace(self.config, model=model))

    @functools.cached_property
    def code_probe(self) -> WorldProbe | None:
        return WorldProbe(self.predictor, lambda: self.held_out("valid")) if self.config.has_own_model else None

    def shapes(self) -> Shapes:
        return self.predictor.spec.shapes

    def assets(self) -> Mapping[str, bytes]:
        return self.trained_layouts.as_asset() if self.trained_layouts else {}

    def init(self, key: jax.Array) -> Weights:
        return Weights(jax.jit(self.predictor.spec.init)(key), {})

    def bind(self, weights: Weights) -> WorldModel:
        return self.predictor.spec.bind(jax.device_put(weights.trainable))

    def objective(self) -> WorldObjective:
        config, data = self.config, self.config.data
        self.predictor.check_trainable()
        check_weights_fit(config, self.shapes(), self.shapes())
        loaded = {split: own for split in typing.get_args(_Split) if (own := self._from_files(split))}
        if "train" not in loaded:
            self.predictor.check_families(self.families("families", Split.TRAIN))
        for split in (Split.VALID, Split.TEST):
            if split.name.lower() not in loaded:
                self._check_generated(self.families("eval_families", split), "config.data.eval_size")
        for own in loaded.values():
            warn_of_wrong_labels(own.dataset)
        if "train" not in loaded and data.train_shards:
            reason = f"{data.root} lacks the released shards" if data.root else "No --config.data.root was given"
            logging.warning("%s, so this run generates sets of the same size. It is not a reproduction.", reason)
        train = self._training_set
        source = StreamSource(config, self.families("families")) if train is None else DatasetSource(config, train)
        check_batch_fits(config, WorldObjective.prefetch_steps * row_bytes(Shape(*np.max(source.shapes, 0).tolist())))
        if loaded:  # Generated splits are disjoint by construction.
            held_out = {"valid": self.held_out("valid"), "test": self.held_out("test")}
            if "valid" in loaded and held_out["valid"].digest() == held_out["test"].digest():  # It has no test split.
                del held_out["test"]
            walks = {name: own.walks for name, own in (held_out | ({"train": train} if train else {})).items()}
            walks = {name: own for name, own in walks.items() if self._has_maps(own)}
            warn_of_overlap(walks, walk_fingerprints, layout_splits)
        worlds = {"train": () if "train" in loaded else self.families("families")}
        worlds["valid"] = () if {"valid", "test"} <= loaded.keys() else self.families("eval_families")
        digests = (
            loaded[split].dataset.digest()
            if split in loaded
            else " ".join([f"generator {GENERATOR_VERSION}", *digests_of(worlds[split]).values()])
            for split in ("train", "valid")
        )
        provenance: Json = {
            "data_digest": ", ".join(digests),
            "held_out": {
                split: pin(own.files, own.dataset.digest(), data.depth)
                for split, own in loaded.items()
                if split != "train"
            },
            "data": ("released" if data.root else "files") if "train" in loaded else "generated" if train else "stream",
        }
        more = {"examples": len(train or ()), "worlds": pins_of(worlds["train"] + worlds["valid"])}
        provenance |= {name: value for name, value in more.items() if value}
        return WorldObjective(self.predictor, source, provenance, loaded.keys())

    def training_note(self, provenance: Json) -> str | None:
        return note_on_training(self.config, provenance.get("data"))

    def evaluate(self, weights: Weights, split: HeldOut) -> WorldScores:
        asked = self.own_split(split)
        seen_R = self.mark_seen(asked.dataset.walks, is_generated=asked.is_generated)
        return self.predictor.evaluate(weights.trainable, asked.dataset, seen_R=seen_R).replace(split=split)

    def score(self, weights: Weights, request: Request) -> WorldScores:
        task = self.for_request(request)
        if request.certify:
            self.check_knows_rules("--certify")
            check_certifiable(task.predictor)
        if self.config.task == "per_step" and request.policy == "goal":
            logging.warning("--policy has no effect on per_step records, which have one random action.")
        dataset, split, is_generated = task.asked_for(request)
        scores = task.predictor.evaluate(
            weights.trainable,
            dataset,
            free_running=request.free_running,
            mistakes=len(dataset) * request.mistakes,
            seen_R=self.mark_seen(dataset.walks, is_generated=is_generated),
        )
        if isinstance(scores, TraceScores):
            scores = scores.replace(depth=task.config.data.depth, free_running=request.free_running)
        if request.certify:
            certificate = certify(task.predictor, weights.trainable, dataset)
            scores = scores.replace(certificate=certificate, certified=certificate.certified)
        return scores.replace(split=split, note=protocol_note(task.config) or scores.note)

    def asked_for(self, request: Request) -> Asked:
        """Returns the records that a request names. Call it on `for_request`."""
        if request.data:
            asked = Asked(self.read(request.data), GIVEN, is_generated=False)
        elif request.given(GENERATOR_OPTIONS):
            split = request.split or "test"
            asked = Asked(self.generated(split, request.policy or "random"), split, is_generated=True)
        else:
            asked = self.own_split(split_to_score(request.split, self.provenance))
        if not asked.is_generated:
            warn_of_wrong_labels(asked.dataset)
        return asked

    def own_split(self, split: HeldOut) -> Asked:
        return Asked(self.held_out(split), split, is_generated=not self._from_files(split))

    @functools.cached_property
    def trained_layouts(self) -> TrainedLayouts | None:
        """What the run trains on, or None if that is not known."""
        if self.trained_as:
            return self.trained_as.trained_layouts
        if stored := TrainedLayouts.among(self.stored_assets):
            return stored
        if self.provenance is None:
            return self._find_trained_layouts()
        if "imported_from" in self.provenance:
            return None
        try:  # The run kept no record, but its training data may still be here.
            return self._find_trained_layouts()
        except InputError as error:
            logging.warning("The layouts that the run trained on are not known: %s", error)
            return None

    def mark_seen(self, walks: Walk, *, is_generated: bool) -> np.ndarray | None:
        """Marks the walks whose layout the run trained on. `is_generated` says that they are of a held-out split."""
        if not (self.trained_layouts and self._has_maps(walks)):
            return None
        return self.trained_layouts.contains(walks, held_out=is_generated)

    def _has_maps(self, walks: Walk) -> bool:
        return not self.config.is_text or walks.drawn is None

    def count_seen(self, test_walks: Walk) -> int | None:
        """Counts the generated test walks whose layout the run trained on."""
        seen_R = self.mark_seen(test_walks, is_generated=True)
        return None if seen_R is None else int(seen_R.sum())

    def score_suite(self, weights: Weights, request: Request) -> SuiteReport:
        task = self.for_request(request)
        self.check_knows_rules("the suite")

        def score(dataset: WalkDataset) -> WorldScores:
            task.predictor.check_dataset(dataset)
            seen_R = self.mark_seen(dataset.walks, is_generated=True)
            return task.predictor.evaluate(weights.trainable, dataset, free_running=request.free_running, seen_R=seen_R)

        return score_sets(walk_sets(self.config.task), score).replace(note=protocol_note(task.config))

    def predict(self, weights: Weights, request: Request) -> list[Prediction]:
        predictor = self.for_request(request).predictor
        dataset = make_dataset(
            objects(request.data or ()),
            predictor.answers,
            depth=request.depth,
            needs_targets=False,
            needs_maps=not predictor.config.is_blind,
            check=predictor.check_dataset,
        )
        walks = (predictor.without_sentences(dataset) if request.free_running else dataset).walks
        answers = predictor.decode(weights.trainable, walks)
        return [Prediction(prediction="\n".join(own), source=dataset.source(row)) for row, own in enumerate(answers)]

    def mistakes(self, weights: Weights, most: int) -> Sequence[Mistake]:
        self.check_knows_rules("drawing a walk")
        return cast(
            Sequence[Mistake], self.predictor.evaluate(weights.trainable, self.held_out("test"), mistakes=most).mistakes
        )

    def for_request(self, request: Request) -> Self:
        """With the depth, the context and the generated sets that the request asks for."""
        request.allow(_OPTIONS + _TRACE_OPTIONS * self.config.is_text, self.config.task)
        task = self.with_data(
            depth=request.depth,
            context=request.context,
            eval_families=request.family,
            eval_size=request.count,
            seed=request.seed,
        )
        if request.horizon:
            if self.config.task != "seq":
                raise InputError("--horizon is for the seq task; traces take --depth")
            families = list(dict.fromkeys(family.name for family in task.config.sets("eval_families")))
            task = task.with_data(eval_families=families, horizons=request.horizon)
        if task is self or self.provenance is None:
            return task
        # An older run's digest is of its traces at the depth of its config.
        return dataclasses.replace(task, provenance={"depth": self.config.data.depth} | self.provenance)

    def with_data(self, **changes: object) -> Self:
        task = super().with_data(**changes)
        return self if task is self else dataclasses.replace(task, trained_as=self.trained_as or self)

    def families(self, key: _Key, split: Split | None = None) -> tuple[Family, ...]:
        """With the user's own worlds opened and, if a split is given, known to have mazes of it."""
        self.check_knows_rules("generating mazes")
        return open_families(self.config.sets(key), split, self.open_world)

    def check_knows_rules(self, subject: str) -> None:
        if self.config.data.foreign:
            raise needs_our_rules(subject)

    @functools.cached_property
    def open_world(self) -> Callable[[str], OwnFamily]:
        return functools.cache(functools.partial(open_pinned_world, (self.provenance or {}).get("worlds", {})))

    def read(self, sources: Sequence[Source]) -> WalkDataset:
        """The records, refused unless the model can take every one. Traces end at the depth."""
        return make_dataset(
            self.records_in(sources),
            self.predictor.answers,
            depth=self.config.data.depth,
            needs_maps=not self.config.is_blind,
            check=self.predictor.check_dataset,
        )

    def records_in(self, sources: Sequence[Source]) -> Objects:
        return objects(sources)

    def training_sample(self, count: int) -> Walk:
        """Walks like those that the run trains on."""
        if loaded := self._from_files("train"):
            return take(loaded.dataset.walks, np.linspace(0, len(loaded.dataset) - 1, count).astype(int))
        data = self.config.data
        return Stream(self.families("families"), self.config.task, data.policy).first(count, data.seed, Split.TRAIN)

    def held_out(self, split: HeldOut) -> WalkDataset:
        """The split's files or, without any, random walks on that split's layouts."""
        return self._held_out(split)

    def generated(self, split: HeldOut, policy: str = "random") -> WalkDataset:
        data = self.config.data
        families = self._check_generated(self.families("eval_families", Split.named(split)), _COUNT)
        return generated_dataset(
            Stream(families, self.config.task, policy), data.eval_size, data.seed, Split.named(split)
        )

    def longest_walks(self, split: Split) -> Walk:
        """Walks of one length on the held-out families, as training takes them."""
        data, sets = self.config.data, self.families("eval_families", split)
        horizon = max(family.horizon or 1 for family in sets)
        families = self._check_generated(dict.fromkeys(dataclasses.replace(x, horizon=horizon) for x in sets), _COUNT)
        return Stream(families, self.config.task, data.policy).first(data.eval_size, data.seed, split)

    @functools.cached_property
    def _held_out(self) -> Callable[[HeldOut], WalkDataset]:
        return functools.cache(lambda split: own.dataset if (own := self._from_files(split)) else self.generated(split))

    @functools.cached_property
    def _from_files(self) -> Callable[[_Split], _Loaded | None]:
        """A split's records, unless they are generated. Those of a stored run must be what they were."""
        config, data, answers = self.config, self.config.data, self.predictor.answers

        @functools.cache
        def whole(depth: int, files: tuple[str, ...]) -> WalkDataset:
            return self.read(files) if depth == data.depth else load_dataset(files, answers, depth)

        @functools.cache
        def load(split: _Split) -> _Loaded | None:
            if data.foreign and split == "test" and not data.test_files:  # As `has_test_split` expects.
                return load("valid")
            is_part = data.holdout and split != "test"

            def named() -> list[str]:
                return find_files(files_for(config, "train" if is_part else split))

            def read(files: Sequence[str], depth: int = data.depth) -> WalkDataset:
                dataset = whole(depth, tuple(files))
                return hold_out(dataset)[split == "valid"] if is_part else dataset

            files: Sequence[str] = ()
            if self.provenance is None or split == "train":
                files = named()
            elif pinned := stored_pin(
                {"depth": data.depth} | self.provenance, split, is_named=bool(data.test_files) and split == "test"
            ):
                if pinned.digest is None:
                    logging.warning(
                        "The run kept no digest of its %s files, so a change to them goes unnoticed.", split
                    )
                with about(f"the run's {split} files"):
                    files = find_pinned(pinned, named, lambda files: read(files, pinned.depth).digest())
            return _Loaded(files, read(files)) if files else None

        return load

    def _check_generated(self, families: Iterable[Family], key: str) -> tuple[Family, ...]:
        self.predictor.check_families(families := tuple(families))
        check_set_fits(key, self.config.data.eval_size, families)
        return families

    @functools.cached_property
    def _training_set(self) -> WalkDataset | None:
        """The records of the files, or a fixed generated set. None stands for the stream."""
        if loaded := self._from_files("train"):
            return loaded.dataset
        data = self.config.data
        check_set_fits("config.data.size", data.size, self.families("families"))
        stream = Stream(self.families("families"), self.config.task, data.policy)
        return generated_dataset(stream, data.size, data.seed, Split.TRAIN) if data.size else None

    def _find_trained_layouts(self) -> TrainedLayouts | None:
        facts = self.provenance or {}
        if facts.get("data") in ("files", "released") and "data_digest" in facts:
            loaded = self._from_files("train")
            if not loaded or not str(facts["data_digest"]).startswith(loaded.dataset.digest()):
                raise InputError("its training files are gone, or have changed.")
        if self._training_set:
            return TrainedLayouts.of_walks(self._training_set.walks) if self._training_set.has_maps else None
        return TrainedLayouts.of_stream(self.families("families"))
