"""A world model applied to a dataset of walks, on all devices: scoring in one pass, or really decoding."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.config.families import Family
from maze_jax.config.world import WorldConfig
from maze_jax.devices.batching import Group, map_batches
from maze_jax.devices.parallel import RowMap
from maze_jax.errors import InputError
from maze_jax.io.reader import Objects
from maze_jax.models import PointerModel, SentenceModel, WorldModel, model_class
from maze_jax.models.loading import model_spec, resolve_model
from maze_jax.models.tokens import PAD
from maze_jax.nn.spec import Parameters, compute_dtype, count_values, in_precision
from maze_jax.text.sentences import ABSENT
from maze_jax.trees import Array, take
from maze_jax.world.answers import Encoder, format_for
from maze_jax.world.data import lengths
from maze_jax.world.data.buckets import bucket_walks
from maze_jax.world.data.dataset import WalkDataset, make_dataset
from maze_jax.world.data.walks import Shape, Walk, crop, ends_outside
from maze_jax.world.scores.metrics import ExampleMetrics, score_answers, summarise_metrics
from maze_jax.world.scores.mistakes import wrong_records
from maze_jax.world.scores.world_scores import WorldScores
from maze_jax.world.simulators import simulator_for

# A function of a model, one walk, its row of any further arrays, and its answers' budget.
PerWalk = Callable[..., Tree]
_WEIGHT_ROWS_IN_CACHE = 1 << 22  # Parameters times rows, as a measure of the activations that a CPU holds well.
_VERDICTS_CHECKED = 64
_NEAR_TIES = 2  # Of those, in bfloat16, where two programs may round a close choice apart.


class Predictor:
    def __init__(self, config: WorldConfig, context: str | None = None) -> None:
        config = resolve_model(config)
        self.config = config
        self.context = context or config.data.context
        self.answers = format_for(config.task)
        self.simulator = simulator_for(foreign=config.data.foreign)
        self._kind = model_class(config.model.name)
        self.spec = model_spec(config)
        self._outline = self.spec.bind(self.spec.shapes)  # Without arrays, for what it says of its sizes.
        self._points = config.readout == "pointer" or issubclass(self._kind, PointerModel)
        self._chooses = self._points or issubclass(self._kind, SentenceModel)  # One prediction, not one a byte.
        self.encode = Encoder(self.answers, self.context, config.data.reveal_map, self._points)
        self._programs: dict[tuple, RowMap] = {}

    @property
    def is_blind(self) -> bool:
        """Whether the model is given no map at all."""
        return self.context == "start" and not self.config.reveals_map

    def read(self, found: Objects, *, depth: int | None = None, needs_targets: bool = True) -> WalkDataset:
        """Parses JSON objects into a dataset, and refuses them unless the model can take every one."""
        return make_dataset(
            found,
            self.answers,
            self.simulator,
            depth=depth,
            needs_targets=needs_targets,
            needs_maps=not self.is_blind,
            check=self.check_dataset,
        )

    def check_families(self, families: Sequence[Family]) -> None:
        """Refuses families whose longest possible walk the model could not take whole."""
        for family in families:
            problem = self.config.canvas_problem(family.rows, family.columns)
            if problem := problem or self._context_problem(lengths.longest(family, self.answers))[1]:
                raise InputError(f"{family.name} with {family.horizon} actions: {problem}")

    def check_dataset(self, dataset: WalkDataset) -> None:
        sizes, firsts = np.unique(dataset.walks.maze.size, axis=0, return_index=True)
        for size, first in zip(sizes.tolist(), firsts, strict=True):
            if problem := self.config.canvas_problem(*size):
                raise InputError(f"{dataset.source(first)}: {problem}")
        row, problem = self._context_problem(lengths.of_walks(dataset.walks, self.answers))
        if problem:
            raise InputError(f"{dataset.source(row)}: {problem}")

    def check_trainable(self) -> None:
        for name, like in self.spec.shapes.items():
            if not jnp.issubdtype(like.dtype, jnp.inexact):
                raise InputError(
                    f"{self.config.model.name}: every variable is trained, but {name!r} holds {like.dtype}"
                )

    def evaluate(
        self,
        parameters: Parameters,
        dataset: WalkDataset,
        *,
        free_running: bool = False,
        mistakes: int = 0,
        seen_R: np.ndarray | None = None,
    ) -> WorldScores:
        """Scores the records, and lists as many `mistakes` as asked for.

        Running free, the model decodes after its own earlier sentences. `seen_R` marks the records whose layout it
        trained on.
        """
        decoded = self.decode(parameters, self.without_sentences(dataset).walks) if free_running else []
        marks = self.example_metrics(parameters, dataset)
        if free_running:
            marks = marks._replace(correct=score_answers(decoded, self.answers.texts(dataset.walks)))

        def predictions_for(rows: np.ndarray) -> list[list[str]]:
            return [decoded[row] for row in rows] if decoded else self.decode(parameters, take(dataset.walks, rows))

        wrong = wrong_records(dataset, marks.correct, predictions_for, mistakes) if mistakes else None
        scores = summarise_metrics(dataset, marks, seen_R).replace(mistakes=wrong)
        wins = int(ends_outside(dataset.walks).sum()) if self._points else 0
        return scores.replace(wins_by_exit_cell=wins) if wins else scores

    def example_metrics(self, parameters: Parameters, dataset: WalkDataset) -> ExampleMetrics:
        """Scores every answer in one pass, given the true earlier answers."""
        marks = ExampleMetrics(*self.apply(self._score_walk, parameters, dataset.walks))
        is_plain_pointer = (self._kind.score, self._kind.decode) == (PointerModel.score, PointerModel.decode)
        if self.config.has_own_model and not is_plain_pointer:
            self._check_verdicts(parameters, dataset, marks.correct)
        return marks

    def without_sentences(self, dataset: WalkDataset) -> WalkDataset:
        walks = dataset.walks.replace(sentences=np.full_like(dataset.walks.sentences, ABSENT))
        dataset = dataclasses.replace(dataset, walks=walks)
        self.check_dataset(dataset)
        return dataset

    def decode(self, parameters: Parameters, walks: Walk) -> list[list[str]]:
        return self.answers.decoded_texts(self.apply(self._decode, parameters, walks, PAD), walks)

    def apply(self, function: PerWalk, parameters: Parameters, walks: Walk, fill: int = 0) -> Tree:
        """Maps a function over walks in buckets of like shape. Results come in order, padded with `fill`."""
        buckets = bucket_walks(walks, self.config.data.length_groups, self.answers)
        groups = (
            Group(rows, (crop(take(walks, rows), shape),), self._program(function, shape), self._rows_per_device(shape))
            for shape, rows in buckets
        )
        return map_batches(parameters, groups, len(walks.length), fill=fill)

    def apply_whole(self, function: PerWalk, parameters: Parameters, walks: Walk, *more: Array) -> Tree:
        """As `apply`, with every walk padded to the same shape."""
        shape = Shape(*walks.maze.canvas, walks.actions.shape[1])
        return self._program(function, shape)(parameters, (walks, *more), self._rows_per_device(shape))

    def rows_at_once(self, walks: Walk) -> int:
        """How many such walks `apply_whole` takes in one call."""
        return jax.device_count() * self._rows_per_device(Shape(*walks.maze.canvas, walks.actions.shape[1]))

    def _check_verdicts(self, parameters: Parameters, dataset: WalkDataset, correct_RA: np.ndarray) -> None:
        """A user's `score` says what its `decode` would get right. A sample of both verdicts is held to that."""
        buckets = (np.flatnonzero(correct_RA[:, 0] == verdict) for verdict in (True, False))
        random, name = np.random.default_rng(0), self.config.model.name
        sample = np.concatenate([random.permutation(rows)[: _VERDICTS_CHECKED // 2] for rows in buckets])
        # Always as many rows, so that one program serves every evaluation.
        rows = np.resize(sample, min(_VERDICTS_CHECKED, len(dataset)))
        walks = take(dataset.walks, rows)
        try:
            answers = self.decode(parameters, walks)
        except NotImplementedError:
            logging.warning("%s has no decode, so nothing checks what its score calls correct.", name)
            return
        truths = self.answers.texts(self.encode.within_reach(walks))
        differences = {
            (int(row), step): f"score says {'correct' if claimed else 'wrong'}, but decode gives {ours!r} for {true!r}"
            for row, own, truth in zip(rows, answers, truths, strict=True)
            for step, (ours, true, claimed) in enumerate(zip(own, truth, correct_RA[row], strict=False))
            if claimed != (ours == true)
        }
        rounds = compute_dtype(self.config) != jnp.float32 or not platforms.choices().repeats_exactly
        if len(differences) > _NEAR_TIES * rounds:
            (row, _), difference = next(iter(differences.items()))
            raise InputError(f"{name}: its score disagrees with its decode. On {dataset.source(row)}, {difference}")

    def _program(self, function: PerWalk, shape: Shape) -> RowMap:
        @in_precision(self.config)
        def on_batch(parameters: Parameters, columns: tuple) -> object:
            return jax.vmap(lambda row: function(self.spec.bind(parameters), *row, shape.answer_budget))(columns)

        return self._programs.setdefault((function, shape.answer_budget), RowMap(on_batch))

    def _rows_per_device(self, shape: Shape) -> int:
        in_cache = _WEIGHT_ROWS_IN_CACHE / max(count_values(self.spec.shapes), 1)
        most = min(32, in_cache) if platforms.choices().fits_cache else 512
        return max(1, int(most / max(self._outline.relative_memory(*shape[:3]), 1)))

    def _score_walk(self, model: WorldModel, walk: Walk, budget: int) -> tuple[jax.Array, ...]:
        example = self.encode(walk, budget)
        nll, weight, correct, _ = model.score(example)
        return nll, weight, correct, (example.answers != PAD).sum(1) if self._chooses else weight

    def _decode(self, model: WorldModel, walk: Walk, budget: int) -> jax.Array:
        return self.answers.decode(model, functools.partial(self.encode, walk), walk, budget)

    def fits_context(self, text: lengths.TextLengths) -> np.ndarray:
        return self._context_needed(text) <= self.config.model.context_length

    def _context_needed(self, text: lengths.TextLengths) -> np.ndarray:
        if self.context == "map":
            opening = text.map if self._outline.reads_map_as_text else np.zeros_like(text.map)
        elif self.context == "start":
            opening = text.start
        else:
            opening = np.maximum(text.map, text.start)
        return self._outline.context_needed(opening, text.steps, text.actions)

    def _context_problem(self, text: lengths.TextLengths) -> tuple[int, str | None]:
        """The first row that exceeds the model's context, and by how much."""
        needed, limit = self._context_needed(text), self.config.model.context_length
        row = int(np.argmax(needed > limit))
        if needed[row] <= limit:
            return row, None
        return (
            row,
            f"its text may take {needed[row]} bytes, too long for {self.config.model_key('context_length')} ({limit})",
        )
