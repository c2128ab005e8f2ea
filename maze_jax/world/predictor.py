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
_NEAR_TIES = 2  # So many of those may differ where two programs can round a close choice apart.


class Predictor:
    """Applies a run's model to walks. It holds no weights: each method takes the parameters.

    Args:
        config: the run's config.
        context: `map` or `start`, instead of `config.data.context`.

    Attributes:
        spec: makes the model's parameters, and binds them to its module.
        encode: turns one walk into the `Example` that the model sees.
    """

    def __init__(self, config: WorldConfig, context: str | None = None) -> None:
        config = resolve_model(config)
        self.config = config
        self.context = context or config.data.context
        self.answers = format_for(config.task)
        self.simulator = simulator_for(foreign=config.data.foreign)
        self.spec = model_spec(config)
        self.model_class = model_class(config.model.name)
        points_at_cell = config.readout == "pointer" or issubclass(self.model_class, PointerModel)
        self.encode = Encoder(self.answers, self.context, config.data.reveal_map, points_at_cell)
        self._abstract_model = self.spec.bind(self.spec.shapes)  # It has no arrays, but can be asked about sizes.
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

    # Scoring and decoding

    def evaluate(
        self,
        parameters: Parameters,
        dataset: WalkDataset,
        *,
        free_running: bool = False,
        mistakes: int = 0,
        seen_R: np.ndarray | None = None,
    ) -> WorldScores:
        """Returns the scores of the records.

        Args:
            parameters: the model's weights.
            dataset: the records.
            free_running: whether the model decodes each sentence after its own earlier ones, and not the true ones.
            mistakes: the number of wrong records to list, at most.
            seen_R: which records are on a layout that the model trained on, if that is known.
        """
        decoded = self.decode(parameters, self.without_sentences(dataset).walks) if free_running else []
        metrics = self.example_metrics(parameters, dataset)
        if free_running:  # The loss stays that of the true earlier sentences.
            metrics = metrics._replace(correct=score_answers(decoded, self.answers.texts(dataset.walks)))
        scores = summarise_metrics(dataset, metrics, seen_R)

        def predictions_for(rows: np.ndarray) -> list[list[str]]:
            if free_running:
                return [decoded[row] for row in rows]
            return self.decode(parameters, take(dataset.walks, rows))

        if mistakes:
            scores = scores.replace(mistakes=wrong_records(dataset, metrics.correct, predictions_for, mistakes))
        wins = int(ends_outside(dataset.walks).sum())
        if wins and self.encode.points_at_cell:
            scores = scores.replace(wins_by_exit_cell=wins)
        return scores

    def example_metrics(self, parameters: Parameters, dataset: WalkDataset) -> ExampleMetrics:
        """Scores every answer in one pass, given the true earlier answers."""
        metrics = ExampleMetrics(*self.apply(self._score_walk, parameters, dataset.walks))
        # `PointerModel`'s own `score` and `decode` agree by construction. A user's may not.
        model = self.model_class
        is_plain_pointer = model.score is PointerModel.score and model.decode is PointerModel.decode
        if self.config.has_own_model and not is_plain_pointer:
            self._check_score_against_decode(parameters, dataset, metrics.correct)
        return metrics

    def decode(self, parameters: Parameters, walks: Walk) -> list[list[str]]:
        """Returns the text of the model's own answers to each walk."""
        tokens_RAN = self.apply(self._decode_walk, parameters, walks, fill=PAD)
        return self.answers.decoded_texts(tokens_RAN, walks)

    def without_sentences(self, dataset: WalkDataset) -> WalkDataset:
        """Returns the traces with every sentence left out, so that decoding reads the model's own."""
        walks = dataset.walks.replace(sentences=np.full_like(dataset.walks.sentences, ABSENT))
        dataset = dataclasses.replace(dataset, walks=walks)
        self.check_dataset(dataset)  # The model's own sentences may be longer than the true ones.
        return dataset

    def _score_walk(self, model: WorldModel, walk: Walk, budget: int) -> tuple[jax.Array, ...]:
        example = self.encode(walk, budget)
        score = model.score(example)
        # A model that chooses a whole answer has a weight of 1 for it, whatever the answer's bytes.
        chooses_whole = self.encode.points_at_cell or issubclass(self.model_class, SentenceModel)
        answer_bytes = (example.answers != PAD).sum(1) if chooses_whole else score.weight
        return score.nll, score.weight, score.correct, answer_bytes

    def _decode_walk(self, model: WorldModel, walk: Walk, budget: int) -> jax.Array:
        return self.answers.decode(model, functools.partial(self.encode, walk), walk, budget)

    def _check_score_against_decode(self, parameters: Parameters, dataset: WalkDataset, correct_RA: np.ndarray) -> None:
        """Decodes some records that `score` calls right and some that it calls wrong, and refuses a disagreement."""
        name = self.config.model.name
        random = np.random.default_rng(0)
        by_verdict = [np.flatnonzero(correct_RA[:, 0] == verdict) for verdict in (True, False)]
        sample = np.concatenate([random.permutation(rows)[: _VERDICTS_CHECKED // 2] for rows in by_verdict])
        # There are always as many rows, so that one program serves every evaluation.
        rows = np.resize(sample, min(_VERDICTS_CHECKED, len(dataset)))
        walks = take(dataset.walks, rows)
        try:
            decoded = self.decode(parameters, walks)
        except NotImplementedError:
            logging.warning("%s has no decode, so nothing checks what its score calls correct.", name)
            return

        truths = self.answers.texts(self.encode.within_reach(walks))
        differences = {}
        for row, answers, true_answers in zip(rows.tolist(), decoded, truths, strict=True):
            for step, (answer, truth) in enumerate(zip(answers, true_answers, strict=False)):
                if correct_RA[row, step] != (answer == truth):
                    verdict = "correct" if correct_RA[row, step] else "wrong"
                    differences[row, step] = f"score says {verdict}, but decode gives {answer!r} for {truth!r}"
        may_round_apart = compute_dtype(self.config) != jnp.float32 or not platforms.choices().repeats_exactly
        if len(differences) > (_NEAR_TIES if may_round_apart else 0):
            (row, _), difference = next(iter(differences.items()))
            raise InputError(f"{name}: its score disagrees with its decode. On {dataset.source(row)}, {difference}")

    # Any function of the model and one walk, over many walks

    def apply(self, function: PerWalk, parameters: Parameters, walks: Walk, fill: int = 0) -> Tree:
        """Maps a function over walks in buckets of like shape. The results come in order, padded with `fill`."""
        buckets = bucket_walks(walks, self.config.data.length_groups, self.answers)
        groups = (
            Group(rows, (crop(take(walks, rows), shape),), self._program(function, shape), self._rows_per_device(shape))
            for shape, rows in buckets
        )
        return map_batches(parameters, groups, len(walks.length), fill=fill)

    def apply_whole(self, function: PerWalk, parameters: Parameters, walks: Walk, *more: Array) -> Tree:
        """Maps a function over walks as they are padded, and over the rows of any further arrays."""
        shape = Shape(*walks.maze.canvas, walks.actions.shape[1])
        return self._program(function, shape)(parameters, (walks, *more), self._rows_per_device(shape))

    def rows_at_once(self, walks: Walk) -> int:
        """Returns how many such walks `apply_whole` takes in one call."""
        return jax.device_count() * self._rows_per_device(Shape(*walks.maze.canvas, walks.actions.shape[1]))

    def _program(self, function: PerWalk, shape: Shape) -> RowMap:
        @in_precision(self.config)
        def on_batch(parameters: Parameters, columns: tuple) -> object:
            return jax.vmap(lambda row: function(self.spec.bind(parameters), *row, shape.answer_budget))(columns)

        return self._programs.setdefault((function, shape.answer_budget), RowMap(on_batch))

    def _rows_per_device(self, shape: Shape) -> int:
        # A CPU is fastest while the activations stay in its cache. An accelerator needs many rows to be busy.
        in_cache = _WEIGHT_ROWS_IN_CACHE / max(count_values(self.spec.shapes), 1)
        max_rows = min(32, in_cache) if platforms.choices().fits_cache else 512
        relative_memory = self._abstract_model.relative_memory(shape.rows, shape.columns, shape.actions)
        return max(1, int(max_rows / max(relative_memory, 1)))

    # What the model can take. These checks run on the host, before anything is compiled.

    def check_trainable(self) -> None:
        """Refuses a model with a variable that has no gradient."""
        for name, like in self.spec.shapes.items():
            if not jnp.issubdtype(like.dtype, jnp.inexact):
                raise InputError(
                    f"{self.config.model.name}: every variable is trained, but {name!r} holds {like.dtype}"
                )

    def check_families(self, families: Sequence[Family]) -> None:
        """Refuses families whose longest possible walk the model could not take whole."""
        for family in families:
            problem = self.config.canvas_problem(family.rows, family.columns)
            if not problem:
                _, problem = self._context_problem(lengths.longest(family, self.answers))
            if problem:
                raise InputError(f"{family.name} with {family.horizon} actions: {problem}")

    def check_dataset(self, dataset: WalkDataset) -> None:
        """Refuses a record whose board is too large for the model, or whose text is too long."""
        sizes, first_rows = np.unique(dataset.walks.maze.size, axis=0, return_index=True)
        for size, first_row in zip(sizes.tolist(), first_rows, strict=True):
            problem = self.config.canvas_problem(*size)
            if problem:
                raise InputError(f"{dataset.source(first_row)}: {problem}")
        row, problem = self._context_problem(lengths.of_walks(dataset.walks, self.answers))
        if problem:
            raise InputError(f"{dataset.source(row)}: {problem}")

    def fits_context(self, text: lengths.TextLengths) -> np.ndarray:
        """Returns a mask of the texts that fit the model's context."""
        return self._context_needed(text) <= self.config.model.context_length

    def _context_needed(self, text: lengths.TextLengths) -> np.ndarray:
        if self.context == "map":
            opening = text.map if self._abstract_model.reads_map_as_text else np.zeros_like(text.map)
        elif self.context == "start":
            opening = text.start
        else:
            opening = np.maximum(text.map, text.start)
        return self._abstract_model.context_needed(opening, text.steps, text.actions)

    def _context_problem(self, text: lengths.TextLengths) -> tuple[int, str | None]:
        """Returns the first row that exceeds the model's context and a message, which is None if none does."""
        needed = self._context_needed(text)
        limit = self.config.model.context_length
        row = int(np.argmax(needed > limit))
        if needed[row] <= limit:
            return row, None
        key = self.config.model_key("context_length")
        return row, f"its text may take {needed[row]} bytes, too long for {key} ({limit})"
