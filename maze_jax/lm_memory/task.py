"""The task: a frozen language model answers questions about a walk, from a memory that alone has seen the map."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

import jax
import numpy as np

from maze_jax.aliases import Json
from maze_jax.config.lm_memory import LmMemoryConfig, LmMemoryOptions
from maze_jax.devices.memory import check_weights_fit
from maze_jax.env.maze import cell_grid
from maze_jax.errors import InputError, about
from maze_jax.io.reader import Source
from maze_jax.lm_memory import parts
from maze_jax.lm_memory.answering import Answerer
from maze_jax.lm_memory.model import MemoryLanguageModel
from maze_jax.lm_memory.objective import QuestionObjective
from maze_jax.lm_memory.questions import WHERE
from maze_jax.lm_memory.records import Walks
from maze_jax.lm_memory.scores import CELL, AnswerScores, Evaluator, as_position
from maze_jax.lm_memory.widths import widths_for
from maze_jax.nn.spec import Parameters, Shapes, is_adapter
from maze_jax.reporting.reports import Prediction
from maze_jax.reporting.scene import Mistake, Scene
from maze_jax.runs.model_file import find_run
from maze_jax.scoring.suite import SuiteReport, score_sets
from maze_jax.text.sentences import parse_actions
from maze_jax.training.objective import Weights
from maze_jax.training.task import HeldOut, Task, make_task
from maze_jax.trees import take
from maze_jax.world.answers import POSITION
from maze_jax.world.code_probe import WorldProbe
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.scores.seen import TrainedLayouts
from maze_jax.world.splits import EvalSet
from maze_jax.world.suite import walk_sets
from maze_jax.world.task import WorldTask

_MAPS_SAMPLED = 1024
_OTHER_MAZE = "This is a control: the model was given the maze of another record."


@dataclasses.dataclass(frozen=True, eq=False)
class LmMemoryTask(Task[LmMemoryOptions]):
    """The `lm_memory` task. The names of its weights begin with `lm.`, `memory.`, `bridge.` or `probe.`."""

    EXPORTS_ONE_FILE: ClassVar[bool] = False

    config: LmMemoryConfig

    @functools.cached_property
    def world(self) -> Walks:
        """The walks, and the memory as a world model."""
        with self._about_memory():
            config = self.config.world(self._borrowed and self._borrowed.model)
            config.check()
        return Walks(config, provenance=self.provenance)

    @functools.cached_property
    def answerer(self) -> Answerer:
        world = self.world
        with self._about_memory():
            return Answerer(self.config, world.predictor, self._files)

    @property
    def scores_type(self) -> type[AnswerScores]:
        return AnswerScores

    @property
    def borrows_start(self) -> bool:
        return True

    def assets(self) -> Mapping[str, bytes]:
        return {**self._files, **(self.trained_layouts.as_asset() if self.trained_layouts else {})}

    @functools.cached_property
    def trained_layouts(self) -> TrainedLayouts | None:
        """What this run trains on, and what a borrowed memory was trained on. None if either is not known."""
        stored = TrainedLayouts.among(self.stored_assets)
        if stored:
            return stored
        if not self._borrowed:
            return self.world.trained_layouts
        if self.stored_assets:  # The memory's run may have been replaced since.
            return None
        state = find_run(self.config.model.from_run).read()
        memory = make_task(state.config, state.assets, state.provenance)
        assert isinstance(memory, WorldTask)
        if not (memory.trained_layouts and self.world.trained_layouts):
            return None
        return memory.trained_layouts | self.world.trained_layouts

    def resolved_config(self) -> LmMemoryConfig:
        if not self.config.has_new_memory:
            return self.config
        return dataclasses.replace(self.config, memory=Walks(self.config.world()).resolved_config().model)

    @functools.cached_property
    def code_probe(self) -> WorldProbe | None:
        if not (self.config.model.has_memory and self.world.config.has_own_model):
            return None
        return WorldProbe(self.world.predictor, lambda: self.world.splits.held_out("valid"), as_memory=True)

    def shapes(self) -> Shapes:
        return self.answerer.spec.shapes

    def init(self, key: jax.Array) -> Weights:
        borrowed = {f"lm.{name}": x for name, x in parts.language_weights(self.config, self._files).items()}
        if self._borrowed:
            borrowed |= {f"memory.{name}": x for name, x in parts.memory_weights(self.config).items()}
        make = self.answerer.spec.init
        arrays = borrowed | jax.jit(lambda key: {n: x for n, x in make(key).items() if n not in borrowed})(key)
        trainable = {name: array for name, array in arrays.items() if self._trains(name)}
        frozen = {name: array for name, array in arrays.items() if name not in trainable}
        return Weights(trainable, frozen)

    def bind(self, weights: Weights) -> MemoryLanguageModel:
        return self.answerer.bind(jax.device_put(weights))

    def memory(self, weights: Weights, verb: str) -> tuple[Walks, Parameters]:
        if not self.config.model.has_memory:
            raise InputError(f"{verb} needs a memory, but config.model.control is {self.config.model.control}")
        held = weights.frozen | weights.trainable
        return self.world, {name: held[f"memory.{name}"] for name in self.world.shapes()}

    def objective(self) -> QuestionObjective:
        config = self.config
        unit = config.data.walks_per_question * jax.device_count() * config.microbatches
        if config.batch_size % unit:
            raise InputError(
                f"config.batch_size ({config.batch_size}) must be a multiple of {unit}: "
                "config.data.walks_per_question, times the devices and the microbatches"
            )
        check_weights_fit(self.config, self.shapes(), filter(self._trains, self.shapes()))
        walks = self.world.objective()
        has_map = config.model.control == "map_in_prompt"
        sample = self.world.splits.training_sample(_MAPS_SAMPLED) if has_map else None
        widths = widths_for(config, self.answerer.prompter, walks.source.shapes, sample)
        self.answerer.check_length("the longest training walk", max(widths.prompts) + widths.answer)
        return QuestionObjective(config, self.answerer, walks, widths)

    def training_note(self, provenance: Json) -> str | None:
        return self.world.training_note(provenance)

    def evaluate(self, weights: Weights, split: HeldOut) -> AnswerScores:
        return self._evaluator(weights, self.world.splits.eval_set(split)).positions().replace(split=split)

    def score(self, weights: Weights, options: LmMemoryOptions) -> AnswerScores:
        if options.other_maze and self.config.model.control == "constant":
            raise InputError("--other_maze does not apply to this run, whose constant soft tokens are of no maze")
        records = self.world.splits.choose(options)
        evaluator = dataclasses.replace(self._evaluator(weights, records), other_maze=options.other_maze)
        return evaluator.positions(len(records.dataset) if options.mistakes else 0).replace(
            split=records.split,
            by_question=evaluator.questions(self.config.data, records.split) if options.questions else None,
            note=_OTHER_MAZE if options.other_maze else None,
        )

    def score_suite(self, weights: Weights, options: LmMemoryOptions) -> SuiteReport:
        def score(dataset: WalkDataset) -> AnswerScores:
            self.world.predictor.check_dataset(dataset)
            return self._evaluator(weights, EvalSet(dataset, "test", is_generated=True)).positions()

        return score_sets(walk_sets("seq"), score)

    def predict(self, weights: Weights, sources: Sequence[Source], options: LmMemoryOptions) -> list[Prediction]:
        dataset, questions = self.world.with_questions(sources)
        answers = self.answerer.answer(weights, dataset, [question or WHERE for question in questions])
        return [
            Prediction(prediction=answer if question else as_position(answer), source=dataset.source(row))
            for row, (question, answer) in enumerate(zip(questions, answers, strict=True))
        ]

    def mistakes(self, weights: Weights, most: int) -> Sequence[Mistake]:
        evaluator = self._evaluator(weights, self.world.splits.eval_set("test"))
        return cast(Sequence[Mistake], evaluator.positions(most).mistakes)

    def answers_along(self, weights: Weights, scene: Scene) -> np.ndarray:
        """Returns a grid for the start and each action, with the answer's probability on the cell that it names."""
        count = len(scene.cells)
        walks = take(POSITION.walk_in(scene.maze, parse_actions(scene.actions)), np.zeros(count, int))
        walks = walks.replace(length=np.arange(count, dtype=np.int32))
        dataset = WalkDataset(walks, lambda row: "the walk", np.zeros(count), POSITION)
        questions = [WHERE] * count
        answers = self.answerer.answer(weights, dataset, questions)
        chances = np.exp(-self.answerer.evaluate(weights, dataset, questions, answers).nll)
        rows, columns = scene.maze.size.tolist()
        named = []
        for answer, chance in zip(answers, chances, strict=True):
            found = CELL.fullmatch(answer)
            cell = [int(x) for x in found.groups()] if found else [-1, -1]
            named.append(chance * np.all(cell_grid((rows, columns)) == cell, -1))
        return np.stack(named)

    @functools.cached_property
    def _files(self) -> Mapping[str, bytes]:
        return self.stored_assets or parts.files_of(self.config)

    @functools.cached_property
    def _borrowed(self) -> parts.BorrowedMemory | None:
        return parts.BorrowedMemory.among(self._files)

    def _about_memory(self) -> contextlib.AbstractContextManager[None]:
        return about(f"the memory from {self.config.model.from_run}") if self._borrowed else contextlib.nullcontext()

    def _trains(self, name: str) -> bool:
        if name.startswith("memory."):
            return self.config.has_new_memory or self.config.model.tune
        return not name.startswith("lm.") or is_adapter(name)

    def _evaluator(self, weights: Weights, records: EvalSet) -> Evaluator:
        trained = self.trained_layouts
        seen_R = trained.contains(records.dataset.walks, held_out=records.is_generated) if trained else None
        return Evaluator(self.answerer, weights, records.dataset, self.config.data.tagged, seen_R)
