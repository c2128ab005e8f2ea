"""The language model, the memory and the bridge as one module. Shapes: B rows, K soft tokens, N tokens of an answer."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import Maze
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import PAD_ID, Context, LanguageModel, Options
from maze_jax.lm.sampler import Sampler
from maze_jax.lm_memory.bridge import Bridge
from maze_jax.lm_memory.probe import Probe
from maze_jax.lm_memory.prompts import Rows
from maze_jax.models.loading import build_model
from maze_jax.nn.spec import compute_dtype
from maze_jax.trees import Array
from maze_jax.world.answers import POSITION
from maze_jax.world.data.walks import Walk


class ExampleMetrics(NamedTuple):
    """For each row: its answer's negative log-likelihood, and whether greedy decoding gives it."""

    nll: Array
    correct: Array


class PromptEncoding(NamedTuple):
    """The prompts as read, their soft tokens, and the bridge's queries after the question."""

    context: Context
    soft_BKD: jax.Array | None
    asked: jax.Array | None


def decoder_options(config: LmMemoryConfig) -> Options:
    return Options(compute_dtype(config), config.model.lora_rank, remat=config.model.remat)


def places_on_board(cells_HW2: jax.Array, maze: Maze) -> jax.Array:
    """Marks the places of a frame that are not padding."""
    if cells_HW2.shape[:2] != maze.canvas:  # A frame of characters has its last walls one place beyond the board.
        cells_HW2 = jnp.pad(cells_HW2, ((1, 0), (1, 0), (0, 0)), "edge")[:-1, :-1]
    return jnp.all(cells_HW2 < maze.size, -1)


class MemoryLanguageModel(nnx.Module):
    """A language model that reads a memory.

    The soft tokens stand before the prompt's last token, so the text before them needs no gradient.
    """

    def __init__(
        self, config: LmMemoryConfig, world: WorldConfig, architecture: Architecture, frame_width: int, rngs: nnx.Rngs
    ) -> None:
        self.keys = keys = config.model
        # The question is read as these layers' values, which the language model has computed anyway.
        self.read_layers = tuple(sorted({0, architecture.layers // 4, architecture.layers // 2}))
        if keys.has_memory:
            question_width = len(self.read_layers) * architecture.kv_heads * architecture.head_width
            self.memory = build_model(world, rngs)
            if not keys.reads_question:
                question_width = 0
            self.bridge = Bridge(keys, frame_width, question_width, architecture.width, rngs)
            self.probe = Probe(keys.width, config.data.questions, rngs) if keys.has_probe else None
        elif keys.control == "constant":
            self.constants = nnx.Param(jax.random.normal(rngs.params(), (keys.soft_tokens, architecture.width)))
        self.lm = LanguageModel(architecture, decoder_options(config), rngs)

    def read(self, walks: Walk) -> jax.Array | None:
        """Returns what the bridge finds in each walk's last frame, if there is a memory."""

        def of_walk(walk: Walk) -> jax.Array:
            frames = self.memory.frames(POSITION.encode(walk).without_answers())
            assert frames
            frame = frames.values[0 if self.keys.control == "no_update" else walk.length].astype(jnp.float32)
            cells = jnp.asarray(frames.cells)
            on_board = places_on_board(cells, walk.maze).ravel()
            return self.bridge.read(frame.reshape(len(on_board), -1), cells.reshape(-1, 2), on_board)

        return jax.vmap(of_walk)(walks) if self.keys.has_memory else None

    def listen(self, read: jax.Array | None, rows: Rows) -> PromptEncoding:
        """Encodes the prompts.

        `read` may have several walks in a row for each prompt, of which the first is its own.
        """
        context = self.lm.prefill(jnp.asarray(rows.prompts_BP))
        count = len(rows.prompts_BP)
        if read is None:
            is_constant = self.keys.control == "constant"
            return PromptEncoding(context, jnp.tile(self.constants[...], (count, 1, 1)) if is_constant else None, None)
        question_BP = jnp.asarray(rows.question_BP)[:, :-1]
        layers = (context.keys[at].values.swapaxes(1, 2).reshape(*question_BP.shape, -1) for at in self.read_layers)
        prompt_BPQ = jnp.concatenate([jax.nn.standardize(x.astype(jnp.float32)) for x in layers], -1)
        ask = jax.vmap(jax.vmap(self.bridge.ask, (0, None, None)))
        asked = ask(read.reshape(count, -1, *read.shape[1:]), prompt_BPQ, question_BP)
        return PromptEncoding(context, self.bridge.soft_tokens(asked[:, 0]), asked.reshape(read.shape))

    def evaluate(self, encoding: PromptEncoding, rows: Rows) -> ExampleMetrics:
        answers_B1N = jnp.asarray(rows.answers_BN)[:, None]
        log_probabilities, is_likeliest = self.lm.log_probabilities(encoding.context, answers_B1N, encoding.soft_BKD)
        counted = answers_B1N != PAD_ID
        return ExampleMetrics(
            -jnp.sum(log_probabilities, (1, 2), where=counted), jnp.all(is_likeliest, (1, 2), where=counted)
        )

    def answer(self, encoding: PromptEncoding, rows: Rows, end: int) -> jax.Array:
        """Returns greedy tokens [B, N], at most as many as the rows have room for."""
        context = (
            encoding.context
            if encoding.soft_BKD is None
            else self.lm.with_soft_tokens(encoding.context, encoding.soft_BKD)
        )
        unused_keys = jax.random.split(jax.random.key(0), len(rows.prompts_BP))
        return Sampler(rows.answers_BN.shape[1], (end,))(self.lm, context, unused_keys)[:, 0]
