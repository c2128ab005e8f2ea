"""The model applied to walks and questions, on all devices: scoring given answers, or writing its own."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from maze_jax.aliases import Tree
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.devices.batching import Group, map_batches
from maze_jax.devices.parallel import RowMap
from maze_jax.errors import InputError
from maze_jax.lm.hub import Files, architecture_in
from maze_jax.lm_memory.model import ExampleMetrics, MemoryLanguageModel
from maze_jax.lm_memory.prompts import Prompt, Prompter, Rows
from maze_jax.nn.spec import ModuleSpec, in_precision
from maze_jax.training.objective import Weights
from maze_jax.trees import take
from maze_jax.world.analysis.memory import frame_shape
from maze_jax.world.data.buckets import bucket_walks
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Shape, Walk, blank_walks, crop, map_texts
from maze_jax.world.predictor import Predictor

_MAX_ANSWER_TOKENS = 24
_TOKENS_AT_ONCE = 1024  # On each device.


class Answerer:
    def __init__(self, config: LmMemoryConfig, memory: Predictor, files: Files) -> None:
        self._config = config
        self._memory = memory
        self._architecture = architecture_in(files)
        self.prompter = Prompter(files)
        frame_width = frame_shape(memory, blank_walks(Shape(1, 1, 1), 1))[-1] if config.model.has_memory else 0
        self.spec = ModuleSpec(
            functools.partial(MemoryLanguageModel, config, memory.config, self._architecture, frame_width)
        )
        self._evaluate = self._program(MemoryLanguageModel.evaluate)
        self._answer = self._program(functools.partial(MemoryLanguageModel.answer, end=self.prompter.end))

    def bind(self, weights: Weights) -> MemoryLanguageModel:
        return self.spec.bind(weights.frozen | weights.trainable)

    def prompts(self, walks: Walk, questions: Sequence[str]) -> list[Prompt]:
        model = self._config.model
        maps = map_texts(walks) if model.control == "map_in_prompt" else [""] * len(questions)
        actions = [row[:length].tolist() for row, length in zip(walks.actions, walks.length, strict=True)]
        return list(map(Prompt, maps, actions if model.lists_moves else [None] * len(actions), questions))

    def check_length(self, subject: str, tokens: int) -> None:
        tokens += self._config.model.soft_tokens
        limit = self._architecture.positions
        if tokens > limit:
            raise InputError(f"{subject}: with its answer it takes {tokens:,} tokens, more than the model's {limit:,}")

    def evaluate(
        self, weights: Weights, dataset: WalkDataset, questions: Sequence[str], answers: Sequence[str]
    ) -> ExampleMetrics:
        return self._apply(self._evaluate, weights, dataset, questions, answers, self.prompter.answer_width(answers))

    def answer(self, weights: Weights, dataset: WalkDataset, questions: Sequence[str]) -> list[str]:
        tokens_RN = self._apply(self._answer, weights, dataset, questions, [""] * len(dataset), _MAX_ANSWER_TOKENS)
        return list(map(self.prompter.text, tokens_RN))

    def _program(self, method: Callable[..., Tree]) -> RowMap:
        @in_precision(self._config)
        def on_batch(weights: Weights, table: tuple[Walk, Rows]) -> Tree:
            model = self.bind(weights)
            walks, rows = table
            return method(model, model.listen(model.read(walks), rows), rows)

        return RowMap(on_batch)

    def _apply(
        self,
        program: RowMap,
        weights: Weights,
        dataset: WalkDataset,
        questions: Sequence[str],
        answers: Sequence[str],
        answer_width: int,
    ) -> Tree:
        """Runs a program over the records, in buckets of like walks, and returns the results in order."""
        prompts = self.prompts(dataset.walks, questions)
        lengths = self.prompter.lengths(prompts)
        self.check_length(dataset.source(int(lengths.argmax())), int(lengths.max()) + answer_width)
        buckets = bucket_walks(dataset.walks, self._config.data.length_groups, self._memory.answers)

        def group(shape: Shape, rows: np.ndarray) -> Group:
            width = int(lengths[rows].max())
            walks = crop(take(dataset.walks, rows), shape._replace(actions=max(shape.actions, 1)))
            texts = self.prompter.rows(
                [prompts[row] for row in rows], [answers[row] for row in rows], width, answer_width
            )
            return Group(rows, (walks, texts), program, max(1, _TOKENS_AT_ONCE // (width + answer_width)))

        return map_batches(weights, (group(*bucket) for bucket in buckets), len(dataset))
