"""The paper's byte and spatial Transformers, writing the final map one cell after another.

They have the blocks, the memory and the decoder of models/paper/, with the positions and the initialisation that
learn fastest there. A cell and an action are one token each, which spares them the bytes of the tags.
Shapes: H rows, W columns, C = H * W cells, T actions, D width.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.final_map import FinalMapConfig
from maze_jax.env.maze import cell_grid
from maze_jax.errors import InputError
from maze_jax.final_map.base import OUTSIDE, FinalMapModel, MapScore, Vocabulary, score_map
from maze_jax.grid_worlds import Walk
from maze_jax.models.answers import AnswerDecoder
from maze_jax.models.base import unchanged
from maze_jax.models.paper.spatial import SpatialConfig, SpatialMemory
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Block, Read
from maze_jax.nn.positions import waves
from maze_jax.nn.spec import compute_dtype

MAX_TOKENS = 1024  # Of a map and its actions. Attention takes memory by the square of this.
_ACTION_LINE = -2  # The actions stand in a line above the map.


class _MapWriter(FinalMapModel):
    """Writes a map autoregressively. A subclass reads the first map and the actions, and returns a decoder."""

    def __init__(self, config: FinalMapConfig, vocabulary: Vocabulary, canvas: tuple[int, int], rngs: nnx.Rngs) -> None:
        super().__init__(config, vocabulary, canvas, rngs)
        model = config.model
        self.width = model.width
        self.paper_config = SpatialConfig(
            heads=model.heads,
            mlp_factor=2,
            init="mimetic",
            positions="grid",
            rotary=True,
            locality=1.0,
            branch_scale=0.3,
            spatial_layers=model.layers,
            temporal_layers=0,
            unroll=1,
        )
        factory = self.paper_config.layer_factory(rngs, compute_dtype(config))
        self.blank = self.symbol_count  # The token of a cell beyond the map, and the one before the first cell.
        self.final_cells = factory.embed(self.blank + 1, model.width)
        self.actions = factory.embed(self.action_count, model.width)
        self.norm = factory.norm(model.width)
        self.output = factory.linear(model.width, self.blank + 1)

    def read(self, tokens_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> AnswerDecoder:
        raise NotImplementedError

    def check_fits(self, rows: int, columns: int, actions: int) -> None:
        tokens = max(rows, self.canvas[0]) * max(columns, self.canvas[1]) + actions
        if tokens > MAX_TOKENS:
            raise InputError(f"the map and its actions are {tokens:,} tokens, but a Transformer takes {MAX_TOKENS:,}")

    def score(self, walk: Walk) -> MapScore:
        target_HW = self._tokens(walk.final)
        decoder = self.read(self._tokens(walk.first), walk.actions, walk.length)
        logits = decoder.teacher_force(target_HW.ravel(), NO_DROPOUT).astype(jnp.float32)
        return score_map(logits.reshape(*target_HW.shape, -1), target_HW)

    def predict(self, first_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> jax.Array:
        tokens_HW = self._tokens(first_HW)
        written = self.read(tokens_HW, actions_T, length).generate(tokens_HW.size).reshape(tokens_HW.shape)
        written = written[: first_HW.shape[0], : first_HW.shape[1]]
        # A blank is no symbol, so a cell of the map that gets one is taken to be unchanged.
        return jnp.where(written == self.blank, first_HW, written).astype(first_HW.dtype)

    def _tokens(self, grid_HW: jax.Array) -> jax.Array:
        """Pads a small map as training did."""
        padding = [(0, missing) for missing in np.maximum(np.subtract(self.canvas, grid_HW.shape), 0)]
        grid_HW = jnp.pad(grid_HW, padding, constant_values=OUTSIDE).astype(jnp.int32)
        return jnp.where(grid_HW == OUTSIDE, self.blank, grid_HW)

    def _decoder(
        self,
        blocks: Sequence[Block],
        columns: int,
        reads: Sequence[Read | None],
        past: Sequence[KVCache] = (),
        past_length: jax.Array | int = 0,
    ) -> AnswerDecoder:
        # Each token has the coordinates of the cell that it predicts, which are that cell's in the first map too.
        def embed(tokens: jax.Array, offsets: jax.Array) -> jax.Array:
            return self.final_cells(tokens) + waves(jnp.stack(jnp.divmod(offsets, columns), -1), self.width)

        def unembed(x: jax.Array) -> jax.Array:
            return self.output(self.norm(x))

        return AnswerDecoder(blocks, embed, unembed, self.blank, reads, past, past_length, line_length=columns)


class ByteMapModel(_MapWriter):
    """One causal Transformer over the first map, the actions and the final map."""

    def __init__(self, config: FinalMapConfig, vocabulary: Vocabulary, canvas: tuple[int, int], rngs: nnx.Rngs) -> None:
        super().__init__(config, vocabulary, canvas, rngs)
        factory = self.paper_config.layer_factory(rngs, compute_dtype(config))
        self.first_cells = factory.embed(self.blank + 1, self.width)
        self.blocks = factory.blocks(config.model.layers, self.width)

    def read(self, tokens_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> AnswerDecoder:
        cells = cell_grid(tokens_HW.shape).reshape(-1, 2)
        line = [(_ACTION_LINE, column) for column in range(len(actions_T))]
        coordinates = np.concatenate([cells, line])
        x = jnp.concatenate([self.first_cells(tokens_HW.ravel()), self.actions(actions_T)])
        x += waves(coordinates, self.width)
        past = []
        for block in self.blocks:
            past.append(block.keys(x, coordinates))
            x = block(x, past[-1], causal(len(x)), NO_DROPOUT, coordinates=coordinates)
        reads = [None] * len(self.blocks)
        return self._decoder(list(self.blocks), tokens_HW.shape[1], reads, past, len(cells) + length)


class SpatialMapModel(_MapWriter):
    """Each action rewrites a frame that began as the map, and the answer is written from the last frame alone."""

    def __init__(self, config: FinalMapConfig, vocabulary: Vocabulary, canvas: tuple[int, int], rngs: nnx.Rngs) -> None:
        super().__init__(config, vocabulary, canvas, rngs)
        factory = self.paper_config.layer_factory(rngs, compute_dtype(config))
        self.memory = SpatialMemory(factory, self.paper_config, self.width)
        self.readout = Block(factory, self.width, memory_width=self.width)

    def read(self, tokens_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> AnswerDecoder:
        # No weight depends on the size of the canvas, so it takes that of each board.
        memory = nnx.clone(self.memory)
        memory.lines, memory.line_length = tokens_HW.shape
        memory.shape = (memory.lines, memory.line_length)
        frames = memory(tokens_HW, self.actions(actions_T), jnp.arange(len(actions_T)) < length, NO_DROPOUT, unchanged)
        return self._decoder([self.readout], tokens_HW.shape[1], [self.readout.reader(frames[-1], NO_DROPOUT)])
