"""The three prediction tasks: the position after one action (`per_step`) or many (`seq`), and the sentences (`text`).

A `WorldTask` joins three parts, which are the places to go from here:

    predictor   the model, applied to walks (predictor.py)
    splits      the walks to train on and to score, from files or from the generator (splits.py)
    objective   one training batch and its loss (objective.py)

A loss term or a training metric belongs in objective.py, and an evaluation metric in scores/metrics.py.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import cast

import jax
import numpy as np
from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.options import HeldOut
from maze_jax.config.world import WorldConfig, WorldOptions
from maze_jax.devices.memory import check_batch_fits, check_weights_fit
from maze_jax.errors import InputError
from maze_jax.io.reader import Objects, Source, objects
from maze_jax.models.base import WorldModel
from maze_jax.models.loading import match_parameters, resolve_model
from maze_jax.nn.spec import Shapes
from maze_jax.reporting.reports import Prediction
from maze_jax.reporting.scene import Mistake
from maze_jax.scoring.suite import SuiteReport, score_sets
from maze_jax.training.objective import Weights
from maze_jax.training.task import Task
from maze_jax.world.analysis.certify import certify, check_certifiable
from maze_jax.world.code_probe import WorldProbe
from maze_jax.world.data.dataset import WalkDataset, row_bytes
from maze_jax.world.data.sources import DatasetSource
from maze_jax.world.data.stream import StreamSource
from maze_jax.world.data.walks import Shape, Walk
from maze_jax.world.objective import WorldObjective
from maze_jax.world.predictor import Predictor
from maze_jax.world.scores.seen import TrainedLayouts
from maze_jax.world.scores.world_scores import PositionScores, TraceScores, WorldScores
from maze_jax.world.simulators import Simulator, simulator_for
from maze_jax.world.splits import WalkSplits
from maze_jax.world.suite import walk_sets


@dataclasses.dataclass(frozen=True, eq=False)
class WorldTask(Task[WorldOptions]):
    """Trains a model to predict where a walk through a maze leads, and scores it."""

    config: WorldConfig

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.config)

    @functools.cached_property
    def splits(self) -> WalkSplits:
        return WalkSplits(self.predictor, self.provenance, read_objects=self.read_objects)

    @property
    def simulator(self) -> Simulator:
        return simulator_for(foreign=self.config.data.foreign)

    # Training

    def init(self, key: jax.Array) -> Weights:
        parameters = jax.jit(self.predictor.spec.init)(key)
        return Weights(trainable=parameters, frozen={})

    def objective(self) -> WorldObjective:
        # Refuse what cannot work before anything is compiled.
        self.predictor.check_trainable()
        check_weights_fit(self.config, self.shapes(), self.shapes())
        self.splits.check()

        source: StreamSource | DatasetSource
        if self.splits.training_set is None:
            source = StreamSource(self.config, self.splits.families("families"))
        else:
            source = DatasetSource(self.config, self.splits.training_set)
        largest = Shape(*np.max(source.shapes, axis=0).tolist())
        check_batch_fits(self.config, WorldObjective.prefetch_steps * row_bytes(largest))

        self.splits.warn_of_overlap()
        return WorldObjective(self.predictor, source, self.splits.describe(), self.splits.splits_from_files())

    def evaluate(self, weights: Weights, split: HeldOut) -> WorldScores:
        dataset, _, is_generated = self.splits.eval_set(split)
        seen_R = self.seen_mask(dataset.walks, is_generated=is_generated)
        scores = self.predictor.evaluate(weights.trainable, dataset, seen_R=seen_R)
        return scores.replace(split=split)

    # The commands on a stored run

    def score(self, weights: Weights, options: WorldOptions) -> WorldScores:
        splits = self.splits_for(options)
        predictor = splits.predictor
        if options.certify:
            self.simulator.require_rules("--certify")
            check_certifiable(predictor)
        if self.config.task == "per_step" and options.policy == "goal":
            logging.warning("--policy has no effect on per_step records, which have one random action.")

        dataset, split, is_generated = splits.choose(options)
        scores = predictor.evaluate(
            weights.trainable,
            dataset,
            free_running=options.free_running,
            mistakes=len(dataset) if options.mistakes else 0,
            seen_R=self.seen_mask(dataset.walks, is_generated=is_generated),
        )
        if isinstance(scores, TraceScores):
            scores = scores.replace(depth=splits.depth, free_running=options.free_running)
        if options.certify:
            certificate = certify(predictor, weights.trainable, dataset)
            scores = scores.replace(certificate=certificate, certified=certificate.certified)
        return scores.replace(split=split, note=self._protocol_note(predictor.context) or scores.note)

    def score_suite(self, weights: Weights, options: WorldOptions) -> SuiteReport:
        self.simulator.require_rules("the suite")
        predictor = self._predictor_for(options)

        def score_set(dataset: WalkDataset) -> WorldScores:
            predictor.check_dataset(dataset)
            seen_R = self.seen_mask(dataset.walks, is_generated=True)
            return predictor.evaluate(weights.trainable, dataset, free_running=options.free_running, seen_R=seen_R)

        report = score_sets(walk_sets(self.config.task), score_set)
        return report.replace(note=self._protocol_note(predictor.context))

    def predict(self, weights: Weights, sources: Sequence[Source], options: WorldOptions) -> list[Prediction]:
        predictor = self._predictor_for(options)
        dataset = predictor.read(objects(sources), depth=options.depth, needs_targets=False)
        if options.free_running:
            dataset = predictor.without_sentences(dataset)
        decoded = predictor.decode(weights.trainable, dataset.walks)
        return [
            Prediction(prediction="\n".join(answers), source=dataset.source(row)) for row, answers in enumerate(decoded)
        ]

    def mistakes(self, weights: Weights, most: int) -> Sequence[Mistake]:
        self.simulator.require_rules("drawing a walk")
        scores = self.predictor.evaluate(weights.trainable, self.splits.held_out("test"), mistakes=most)
        return cast(Sequence[Mistake], scores.mistakes)

    def splits_for(self, options: WorldOptions) -> WalkSplits:
        """Returns the splits at the depth that the options ask for, read by a model with their context."""
        predictor = self._predictor_for(options)
        if predictor is self.predictor and options.depth in (None, self.splits.depth):
            return self.splits
        return WalkSplits(predictor, self.provenance, options.depth, self.read_objects)

    def read_objects(self, sources: Sequence[Source]) -> Objects:
        """Returns the JSON objects of the records to train on or to score."""
        return objects(sources)

    def _predictor_for(self, options: WorldOptions) -> Predictor:
        if options.context in (None, self.predictor.context):
            return self.predictor  # It has its compiled programs already.
        return Predictor(self.config, options.context)

    # The layouts that the run trained on, which every score sets apart

    @functools.cached_property
    def trained_layouts(self) -> TrainedLayouts | None:
        """The layouts that the run trains on, or None if they are not known."""
        stored = TrainedLayouts.among(self.stored_assets)
        if stored:
            return stored
        if self.provenance is None:
            return self.splits.trained_layouts()
        if "imported_from" in self.provenance:
            return None
        try:  # The run kept no record of them, but its training data may still be here.
            return self.splits.trained_layouts()
        except InputError as error:
            logging.warning("The layouts that the run trained on are not known: %s", error)
            return None

    def seen_mask(self, walks: Walk, *, is_generated: bool) -> np.ndarray | None:
        """Returns which walks are on a layout that the run trained on, or None if that is not known.

        `is_generated` says that the walks were generated for a held-out split, which saves work.
        """
        lacks_maps = self.config.is_text and walks.drawn is not None
        if self.trained_layouts is None or lacks_maps:
            return None
        return self.trained_layouts.contains(walks, held_out=is_generated)

    def count_seen(self, test_walks: Walk) -> int | None:
        """Counts the generated test walks whose layout the run trained on."""
        seen_R = self.seen_mask(test_walks, is_generated=True)
        return None if seen_R is None else int(seen_R.sum())

    # What a run stores, and how it is read back

    def resolved_config(self) -> WorldConfig:
        return match_parameters(resolve_model(self.config))

    def assets(self) -> Mapping[str, bytes]:
        return self.trained_layouts.as_asset() if self.trained_layouts else {}

    def shapes(self) -> Shapes:
        return self.predictor.spec.shapes

    def bind(self, weights: Weights) -> WorldModel:
        return self.predictor.spec.bind(jax.device_put(weights.trainable))

    @property
    def scores_type(self) -> type[WorldScores]:
        return TraceScores if self.config.is_text else PositionScores

    @functools.cached_property
    def code_probe(self) -> WorldProbe | None:
        if not self.config.has_own_model:
            return None
        return WorldProbe(self.predictor, lambda: self.splits.held_out("valid"))

    def training_note(self, provenance: Json) -> str | None:
        if self.config.paper_run and provenance.get("data") != "released":
            return "Trained and scored on generated sets, not on the released files: not a reproduction."
        return self._protocol_note(self.config.data.context)

    def _protocol_note(self, context: str) -> str | None:
        """Returns what a reader must know before comparing this run's scores with another's."""
        if context != "map" and self.config.reveals_map:
            return "The text has no map, but the frame is drawn from it (data.reveal_map): this is not a blind score."
        return self.simulator.note
