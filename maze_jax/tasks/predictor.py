"""A world model applied to a table of walks, on all devices: scoring in one pass, or really decoding."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.config.families import Family
from maze_jax.config.world import WorldConfig
from maze_jax.data import lengths
from maze_jax.data.files import Table
from maze_jax.data.groups import group_walks
from maze_jax.data.walks import Shape, Walk, crop, encode, ends_outside, take, true_answers
from maze_jax.errors import InputError
from maze_jax.formats.sentences import ABSENT
from maze_jax.formats.tokens import PAD, Example, answer_text, cut_after
from maze_jax.models import MODELS, PointerModel, WorldModel, model_class
from maze_jax.models.base import compute_dtype
from maze_jax.models.parameters import Blueprint, Parameters
from maze_jax.scoring.metrics import Marks, mark_answers, summarise
from maze_jax.scoring.mistakes import wrong_records
from maze_jax.training.parallel import RowMap
from maze_jax.training.progress import progress_bar

# A function of a model, one walk, its row of any further tables, and its bound on sentence bytes.
PerWalk = Callable[..., Any]
_WEIGHT_ROWS_IN_CACHE = 1 << 22  # Parameters times rows, as a measure of the activations that a CPU holds well.
_VERDICTS_CHECKED = 64
_NEAR_TIES = 2  # Of those, in bfloat16, where two programs may round a close choice apart.


class Predictor:
    def __init__(self, config: WorldConfig) -> None:
        self.config = config
        self._kind = model_class(config.model.name)
        self.blueprint: Blueprint[WorldModel] = Blueprint(functools.partial(self._kind, config))
        self._points = config.readout == "pointer" or issubclass(self._kind, PointerModel)
        self._programs: dict[tuple, RowMap] = {}

    def encode(self, walk: Walk, sentence_bytes: int = 0, has_map: Any = None) -> Example:
        """Unless `has_map` says otherwise, a run on mixed contexts gets the harder one, without the map."""
        data = self.config.data
        return encode(
            walk,
            is_trace=self.config.is_text,
            sentence_bytes=sentence_bytes,
            has_map=data.context == "map" if has_map is None else has_map,
            reveal_map=data.reveal_map,
        )

    def check_families(self, families: Sequence[Family]) -> None:
        """Refuses families whose longest possible walk the model could not take whole."""
        for family in families:
            problem = self.config.canvas_problem(family.rows, family.columns)
            if problem := problem or self._context_problem(lengths.longest(family, is_trace=self.config.is_text))[1]:
                raise InputError(f"{family.name} with {family.horizon} actions: {problem}")

    def check_table(self, table: Table) -> None:
        sizes, firsts = np.unique(table.walks.maze.size, axis=0, return_index=True)
        for size, first in zip(sizes.tolist(), firsts, strict=True):
            if problem := self.config.canvas_problem(*size):
                raise InputError(f"{table.source(first)}: {problem}")
        row, problem = self._context_problem(lengths.of_walks(table.walks, is_trace=self.config.is_text))
        if problem:
            raise InputError(f"{table.source(row)}: {problem}")

    def check_trainable(self) -> None:
        for name, like in self.blueprint.shapes.items():
            if not jnp.issubdtype(like.dtype, jnp.inexact):
                raise InputError(
                    f"{self.config.model.name}: every variable is trained, but {name!r} holds {like.dtype}"
                )

    def evaluate(self, parameters: Parameters, table: Table) -> dict[str, Any]:
        return self.summarise(table, self.mark(parameters, table))

    def summarise(self, table: Table, marks: Marks) -> dict[str, Any]:
        return summarise(table, marks, is_trace=self.config.is_text)

    def mark(self, parameters: Parameters, table: Table) -> Marks:
        """Scores every answer in one pass, given the true earlier answers."""
        marks = Marks(*self.apply(self._mark, parameters, table.walks))
        if self._points and (wins := int(ends_outside(table.walks).sum())):
            cause = "a pointer cannot name the cell beyond the exit, as a model that writes bytes can"
            logging.warning("%d of %d walks win, and count as wrong: %s.", wins, len(table), cause)
        is_plain_pointer = (self._kind.score, self._kind.decode) == (PointerModel.score, PointerModel.decode)
        if self.config.model.name not in MODELS and not is_plain_pointer:
            self._check_verdicts(parameters, table, marks.correct)
        return marks

    def mark_free_running(self, parameters: Parameters, table: Table) -> tuple[Marks, list[list[str]]]:
        """As `mark`, but a sentence is right only if the model decodes it after its own earlier sentences."""
        answers = self.decode(parameters, self.without_sentences(table).walks)
        correct = mark_answers(answers, true_answers(table.walks, is_trace=True))
        return self.mark(parameters, table)._replace(correct=correct), answers

    def mistakes(
        self,
        parameters: Parameters,
        table: Table,
        marks: Marks,
        answers: Sequence[Sequence[str]] | None = None,
        most: int | None = None,
    ) -> list[dict[str, Any]]:
        """The wrong records. Unless `answers` has them, their predictions are decoded."""

        def answers_for(rows: np.ndarray) -> Sequence[Sequence[str]]:
            return [answers[row] for row in rows] if answers else self.decode(parameters, take(table.walks, rows))

        return wrong_records(table, marks.correct, answers_for, is_trace=self.config.is_text, most=most)

    def without_sentences(self, table: Table) -> Table:
        walks = table.walks.replace(sentences=np.full_like(table.walks.sentences, ABSENT))
        table = dataclasses.replace(table, walks=walks)
        self.check_table(table)
        return table

    def decode(self, parameters: Parameters, walks: Walk) -> list[list[str]]:
        """Each walk's answers. In a trace the model reads the given earlier sentences, or its own where absent."""
        tokens = self.apply(self._decode, parameters, walks, PAD)
        if not self.config.is_text:  # The spare byte is only for closing the answer of a win.
            tokens[:, 0, -1] = np.where(tokens[:, 0, -1] == ord(">"), ord(">"), PAD)
        counts = np.asarray(walks.length) if self.config.is_text else np.ones(len(tokens), int)
        return [list(map(answer_text, rows[:count].tolist())) for rows, count in zip(tokens, counts, strict=True)]

    def apply(self, function: PerWalk, parameters: Parameters, walks: Walk, fill: int = 0) -> Any:
        """Maps a function over walks in groups of like shape. Results come in order, padded with `fill`."""
        groups = group_walks(walks, self.config.data.length_groups, is_trace=self.config.is_text)
        with progress_bar(len(walks.length), "record", delay=30) as bar:
            results = [
                self._program(function, shape)(
                    parameters, (crop(take(walks, members), shape),), self._rows_per_device(shape), bar.update
                )
                for shape, members in groups
            ]

        def in_order(*parts: np.ndarray) -> np.ndarray:
            whole = np.full((len(walks.length), *np.max([part.shape for part in parts], 0)[1:]), fill, parts[0].dtype)
            for part, group in zip(parts, groups, strict=True):
                corner: Any = (group.members, *map(slice, part.shape[1:]))
                whole[corner] = part
            return whole

        return jax.tree.map(in_order, *results)

    def apply_whole(self, function: PerWalk, parameters: Parameters, walks: Walk, *more: Any) -> Any:
        """As `apply`, with every walk padded to the same shape."""
        shape = Shape(*walks.maze.canvas, walks.actions.shape[1])
        return self._program(function, shape)(parameters, (walks, *more), self._rows_per_device(shape))

    def _check_verdicts(self, parameters: Parameters, table: Table, correct_RA: np.ndarray) -> None:
        """A user's `score` says what its `decode` would get right. A sample of both verdicts is held to that."""
        groups = (np.flatnonzero(correct_RA[:, 0] == verdict) for verdict in (True, False))
        random, name = np.random.default_rng(0), self.config.model.name
        sample = np.concatenate([random.permutation(rows)[: _VERDICTS_CHECKED // 2] for rows in groups])
        # Always as many rows, so that one program serves every evaluation.
        rows = np.resize(sample, min(_VERDICTS_CHECKED, len(table)))
        walks = take(table.walks, rows)
        try:
            answers = self.decode(parameters, walks)
        except NotImplementedError:
            logging.warning("%s has no decode, so nothing checks what its score calls correct.", name)
            return
        truths = true_answers(walks, is_trace=self.config.is_text)
        differences = {
            (int(row), step): f"score says {'correct' if claimed else 'wrong'}, but decode gives {ours!r} for {true!r}"
            for row, own, truth in zip(rows, answers, truths, strict=True)
            for step, (ours, true, claimed) in enumerate(zip(own, truth, correct_RA[row], strict=False))
            if claimed != (ours == true)
        }
        rounds = compute_dtype(self.config) != jnp.float32 or jax.default_backend() != "cpu"
        if len(differences) > _NEAR_TIES * rounds:
            (row, _), difference = next(iter(differences.items()))
            raise InputError(f"{name}: its score disagrees with its decode. On {table.source(row)}, {difference}")

    def _program(self, function: PerWalk, shape: Shape) -> RowMap:
        def on_batch(parameters: Parameters, tables: tuple) -> Any:
            return jax.vmap(lambda row: function(self.blueprint.bind(parameters), *row, shape.sentence_bytes))(tables)

        return self._programs.setdefault((function, shape.sentence_bytes), RowMap(on_batch))

    def _rows_per_device(self, shape: Shape) -> int:
        parameters = sum(array.size for array in self.blueprint.shapes.values())
        most = min(32, _WEIGHT_ROWS_IN_CACHE / max(parameters, 1)) if jax.default_backend() == "cpu" else 512
        work = max(shape.actions * (4 if self.config.is_text else 1) / 8, 1)
        if self.config.model.name == "cellular":  # Its memory grows with the board, not with the walk.
            work = max(shape.rows * shape.columns / 256, shape.actions * self.config.is_text / 16, 1)
        return max(1, int(most / work))

    def _mark(self, model: WorldModel, walk: Walk, sentence_bytes: int) -> tuple[jax.Array, ...]:
        example = self.encode(walk, sentence_bytes)
        score = model.score(example)
        return (
            score.nll,
            score.weight,
            score.correct,
            (example.answers != PAD).sum(1) if self._points else score.weight,
        )

    def _decode(self, model: WorldModel, walk: Walk, sentence_bytes: int) -> jax.Array:
        if not self.config.is_text:
            example = self.encode(walk, 1)  # Any walk may win, and then its answer may be a byte longer.
            blank = jnp.full_like(example.answers, PAD)
            decoded = model.decode(example.replace(answers=blank, position=0 * walk.position))
            return jnp.pad(decoded, (0, max(blank.size - len(decoded), 0)), constant_values=PAD)[None]
        example = self.encode(walk, sentence_bytes)

        def next_sentence(answers: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
            asked = example.replace(answers=answers, length=jnp.minimum(step + 1, example.length))
            decoded = cut_after(model.decode(asked), "</TXT>")
            return answers.at[step].set(
                jnp.where(walk.sentences[step] == ABSENT, decoded, example.answers[step])
            ), decoded

        return jax.lax.scan(next_sentence, jnp.full_like(example.answers, PAD), jnp.arange(len(walk.actions)))[1]

    def _context_problem(self, text: lengths.TextLengths) -> tuple[int, str | None]:
        """The first row that exceeds the model's context, and by how much."""
        context = self.config.data.context
        opening = {"map": text.map, "start": text.start}.get(context, np.maximum(text.map, text.start))
        model = self.blueprint.bind(self.blueprint.shapes)  # type: ignore[arg-type]
        needed, limit = (
            model.context_needed(opening, text.steps, text.actions),
            self.config.model.context_length,
        )
        row = int(np.argmax(needed > limit))
        if needed[row] <= limit:
            return row, None
        return (
            row,
            f"its text may take {needed[row]} bytes, too long for config.model.context_length ({limit})",
        )
