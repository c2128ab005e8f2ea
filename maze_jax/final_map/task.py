"""The task: given a map and some actions, predict the whole map after them."""

import functools
import itertools
import os
import pkgutil
from collections.abc import Mapping, Sequence

import jax
import msgspec
import numpy as np
from absl import logging

from maze_jax import platforms, trees
from maze_jax.aliases import Tree
from maze_jax.config.final_map import MODELS, FinalMapConfig, FinalMapOptions
from maze_jax.config.options import HeldOut, RecordOptions
from maze_jax.data.splits import HELD_OUT
from maze_jax.devices.batching import Group, map_batches
from maze_jax.devices.parallel import RowMap
from maze_jax.errors import InputError, about
from maze_jax.final_map.base import FinalMapModel, MapScore, Vocabulary
from maze_jax.final_map.frame_model import FrameModel
from maze_jax.final_map.objective import FinalMapObjective, GeneratedObjective, TableObjective
from maze_jax.final_map.playing import MAX_STEPS, Planner, PlanReport, play_levels, report_games
from maze_jax.final_map.scores import MapScores, WrongMap, measure, summarise
from maze_jax.final_map.splits import FinalMapSplits, TrainedOn, read_answered
from maze_jax.final_map.walks import WalkSet, to_record, translate_grids
from maze_jax.grid_worlds import GridWorld, Walk, check_world, load_world
from maze_jax.grid_worlds.boards import read_boards
from maze_jax.grid_worlds.records import map_text, parse_record, read_records, to_rows
from maze_jax.io.chunks import rows_by
from maze_jax.io.code import import_named
from maze_jax.io.finding import find_files
from maze_jax.io.reader import Fields, Place, Source
from maze_jax.nn.spec import ModuleSpec, Parameters, Shapes, in_precision
from maze_jax.reporting.reports import GIVEN, Prediction, Scores
from maze_jax.training.objective import Weights
from maze_jax.training.result import split_to_score
from maze_jax.training.task import Task
from maze_jax.trees import Array

TRAINED_ON = "trained_on.json"
_CELLS_IN_CACHE = 2048  # Of one batch on a CPU.
_CELLS_ON_ACCELERATOR = 65_536


class FinalMapTask(Task[FinalMapOptions]):
    config: FinalMapConfig

    # The data and the model

    @functools.cached_property
    def splits(self) -> FinalMapSplits:
        stored = None
        if TRAINED_ON in self.stored_assets:
            try:
                stored = msgspec.json.decode(self.stored_assets[TRAINED_ON], type=TrainedOn)
            except msgspec.DecodeError as error:
                raise InputError(f"the run's {TRAINED_ON} is damaged: {error}") from None
        return FinalMapSplits(self.config.data, self.provenance, stored)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.splits.trained_on.vocabulary

    @property
    def world(self) -> GridWorld:
        """The first of the worlds that the run is scored in."""
        return load_world(self.splits.families(None)[0])

    @functools.cached_property
    def spec(self) -> ModuleSpec[FinalMapModel]:
        name = self.config.model.name
        with about("config.model.name"):
            model_class = pkgutil.resolve_name(MODELS[name]) if name in MODELS else import_named(name)
            if not (isinstance(model_class, type) and issubclass(model_class, FinalMapModel)):
                raise InputError(f"{name} is not a subclass of maze_jax.final_map.base.FinalMapModel")
        return ModuleSpec(functools.partial(model_class, self.config, self.vocabulary, self.splits.trained_on.canvas))

    def assets(self) -> Mapping[str, bytes]:
        return {TRAINED_ON: msgspec.json.encode(self.splits.trained_on, order="deterministic")}

    def shapes(self) -> Shapes:
        return self.spec.shapes

    def bind(self, weights: Weights) -> FinalMapModel:
        return self.spec.bind(jax.device_put(weights.trainable))

    # Training

    def init(self, key: jax.Array) -> Weights:
        return Weights(jax.jit(self.spec.init)(key), {})

    def objective(self) -> FinalMapObjective:
        splits = self.splits
        for split in HELD_OUT:
            self._check_fits(splits.held_out(split))
        loaded = splits.from_files("train")
        if loaded:
            walks = splits.walks_of(loaded.records)
            self._check_fits(walks)
            self._warn_of_overlap()
            return TableObjective(self.spec, self.config.data, splits.describe(), walks.table())
        model = self.spec.bind(self.spec.shapes)
        for name, world, horizon in zip(self.config.data.families, splits.worlds, splits.horizons, strict=True):
            with about(name):
                model.check_fits(*check_world(world), horizon)
        return GeneratedObjective(self.spec, self.config.data, splits.describe(), splits.worlds, splits.horizons)

    def _warn_of_overlap(self) -> None:
        for split in HELD_OUT:
            stacks = self.splits.held_out(split).stacks
            shared = sum(int(self.splits.trained_on.contains(walks.first).sum()) for _, walks in stacks)
            if shared:
                logging.warning("%d of the %s records begin with a map that a training record has.", shared, split)

    # Scoring

    @property
    def scores_type(self) -> type[Scores]:
        return MapScores

    def evaluate(self, weights: Weights, split: HeldOut) -> Scores:
        walks = self.splits.held_out(split)
        losses: MapScore = self._map(self._score_rows, weights, walks)
        scores = self._scores(walks, self._final_grids(weights, walks))
        return scores.replace(loss=float(losses.nll.sum() / losses.cells.sum()))

    def score(self, weights: Weights, options: FinalMapOptions) -> Scores:
        if options.data is not None:
            split = GIVEN
            walks = self.splits.walks_of(read_answered(options.data))
        elif options.generating:
            if options.levels:
                options.refuse(["split"], "--levels, which names the boards")
            split = GIVEN if options.levels else options.split or "test"
            walks = self.splits.generate(options.split or "test", options)
        else:
            split = split_to_score(options.split, self.provenance)
            walks = self.splits.held_out(split)
        predicted = self._final_grids(weights, walks)
        mistakes = self._wrong_maps(walks, predicted) if options.mistakes else None
        return self._scores(walks, predicted).replace(split=split, mistakes=mistakes)

    def predict(self, weights: Weights, sources: Sequence[Source], options: FinalMapOptions) -> Sequence[Prediction]:
        found = [(place, msgspec.structs.replace(record, final=None)) for place, record in read_records(sources)]
        if not found:
            raise InputError("there are no records")
        walks = self.splits.walks_of(found)
        predicted = self._final_grids(weights, walks)
        pairs = zip(walks.sources, predicted, strict=True)
        return [Prediction(prediction=self._text(grid), source=source) for source, grid in pairs]

    def predicted_frames(self, weights: Weights, first_HW: Array, actions_T: Array) -> np.ndarray:
        """Returns the predicted grid after each action: [T, H, W]. All are indices into the `vocabulary`."""
        model = self._frame_model(weights, "showing each step")
        with in_precision(self.config):
            return np.asarray(jax.jit(model.frames)(first_HW, actions_T))

    def frames(self, weights: Weights, record: Fields) -> np.ndarray:
        """Returns a record's first map and the predicted map after each action, as characters [T + 1, H, W]."""
        question = msgspec.structs.replace(parse_record(record), final=None)
        (walk,) = self.splits.walks_of([(Place("", 1), question)]).each()
        grids = np.concatenate([walk.first[None], self.predicted_frames(weights, walk.first, walk.actions)])
        return np.array(list(self.vocabulary.symbols))[grids]

    def _scores(self, walks: WalkSet, predicted: Sequence[np.ndarray]) -> MapScores:
        trained_on = self.splits.trained_on
        metrics = []
        for rows, stack in walks.stacks:
            grids = np.stack([predicted[row] for row in rows])
            metrics.append(
                measure(stack, grids, trained_on.layout_labels(stack.first), trained_on.contains(stack.first))
            )
        return summarise(trees.join_rows(metrics))

    def _wrong_maps(self, walks: WalkSet, predicted: Sequence[np.ndarray]) -> list[WrongMap]:
        return [
            WrongMap(prediction=self._text(grid), source=source, **to_record(walk, self.vocabulary).to_fields())
            for source, walk, grid in zip(walks.sources, walks.each(), predicted, strict=True)
            if not np.array_equal(grid, walk.final)
        ]

    def _text(self, grid_HW: np.ndarray) -> str:
        return map_text(to_rows(grid_HW, self.vocabulary.symbols))

    # Planning

    def play(
        self, weights: Weights, files: Sequence[Source] | None, options: RecordOptions, max_steps: int | None
    ) -> PlanReport:
        """Plans in the levels of some files or, without any, in solvable test boards of a world."""
        model = self._frame_model(weights, "play")
        name, *others = self.splits.families(options.family)
        if others:
            raise InputError("play takes one world: name it with --family")
        world = load_world(name)
        with about(name), in_precision(self.config):
            planner = Planner(world, self.vocabulary, model.step, max_steps or MAX_STEPS)
            if files is None:
                seed = self.config.data.seed if options.seed is None else options.seed
                drawn = itertools.islice(planner.solvable_levels(seed), options.count or 100)
                levels = [(f"level {number}", grid) for number, grid in enumerate(drawn, 1)]
            else:
                options.refuse(["seed"], "levels that are given")
                if not all(isinstance(file, str | os.PathLike) for file in files):
                    raise InputError("this run plans in levels that are given as names of files")
                levels = []
                for file in find_files(map(str, files)):
                    boards = enumerate(read_boards(file, world), 1)
                    levels += [(f"{file}, level {number}", grid) for number, grid in boards]
                levels = levels[: options.count]
            games = play_levels(planner, levels)
        trained_on = self.splits.trained_on
        grids = [translate_grids(grid, world.symbols, self.vocabulary) for _, grid in levels]
        layouts = [trained_on.layout_labels(grid[None])[0] for grid in grids]
        by_shape = rows_by([grid.shape for grid in grids]).values()
        seen = sum(int(trained_on.contains(np.stack([grids[row] for row in rows])).sum()) for rows in by_shape)
        return report_games(games, world, "test" if files is None else GIVEN, layouts, seen)

    def _frame_model(self, weights: Weights, verb: str) -> FrameModel:
        model = self.bind(weights)
        if not isinstance(model, FrameModel):
            raise InputError(f"{verb} needs the frame model, and the {self.config.model.name} model has no frames")
        return model

    # Running the model

    def _check_fits(self, walks: WalkSet) -> None:
        model = self.spec.bind(self.spec.shapes)
        for rows, stack in walks.stacks:
            _, height, width = stack.first.shape
            with about(walks.sources[rows[int(stack.length.argmax())]]):
                model.check_fits(height, width, stack.actions.shape[1])

    def _final_grids(self, weights: Weights, walks: WalkSet) -> list[np.ndarray]:
        """Returns the predicted final grid of each walk."""
        self._check_fits(walks)
        padded = self._map(self._predict_rows, weights, walks)
        shapes = {row: stack.first.shape[1:] for rows, stack in walks.stacks for row in rows}
        return [grid[: shapes[row][0], : shapes[row][1]] for row, grid in enumerate(padded)]

    def _map(self, program: RowMap, weights: Weights, walks: WalkSet) -> Tree:
        cells = _CELLS_IN_CACHE if platforms.choices().fits_cache else _CELLS_ON_ACCELERATOR
        groups = [
            Group(
                rows=np.asarray(rows),
                program=program,
                inputs=stack,
                rows_per_device=max(1, cells // stack.first[0].size),
            )
            for rows, stack in walks.stacks
        ]
        with in_precision(self.config):
            return map_batches(weights.trainable, groups, len(walks), unit="walk")

    @functools.cached_property
    def _predict_rows(self) -> RowMap:
        def predict(parameters: Parameters, walks: Walk) -> jax.Array:
            return jax.vmap(self.spec.bind(parameters).predict)(walks.first, walks.actions, walks.length)

        return RowMap(predict)

    @functools.cached_property
    def _score_rows(self) -> RowMap:
        return RowMap(lambda parameters, walks: jax.vmap(self.spec.bind(parameters).score)(walks))
