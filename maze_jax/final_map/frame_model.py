"""The frame model: one small network, shared by all cells, rewrites the map after each action.

Shapes: H rows, W columns, S symbols, E embedding width, D hidden width, T actions.
"""

import chex
import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.final_map import FinalMapConfig
from maze_jax.final_map.base import OUTSIDE, FinalMapModel, MapScore, Vocabulary, score_map
from maze_jax.grid_worlds import Walk
from maze_jax.nn.spec import compute_dtype

# Added to the logit of a cell's present symbol. Without it, an untrained model forgets the map within a few actions.
_PERSISTENCE = 4.0
_CERTAIN = 30.0  # The logit that stands for a given symbol.


class FrameModel(FinalMapModel):
    """Its whole state is the map. Training keeps a distribution in each cell, and prediction rounds it to a symbol.

    Rounding removes each step's small errors, so a model that is right on single steps is right on any walk.
    """

    def __init__(self, config: FinalMapConfig, vocabulary: Vocabulary, canvas: tuple[int, int], rngs: nnx.Rngs) -> None:
        super().__init__(config, vocabulary, canvas, rngs)
        model = config.model
        self.reach = model.reach
        self.dtype = compute_dtype(config)
        self.embedding = nnx.Param(jax.random.normal(rngs.params(), (self.symbol_count, model.embedding_width)))

        # Each action has a first layer of its own, so an action costs the same however many there are.
        window_size = (2 * model.reach + 1) ** 2 * model.embedding_width
        shape = (self.action_count, window_size, model.width)
        self.window_kernel = nnx.Param(nnx.initializers.lecun_normal(batch_axis=0)(rngs.params(), shape))
        self.window_bias = nnx.Param(jnp.zeros((self.action_count, model.width)))

        small = nnx.initializers.variance_scaling(0.1, "fan_in", "normal")
        self.hidden = nnx.Linear(model.width, model.width, dtype=self.dtype, rngs=rngs)
        self.output = nnx.Linear(model.width, self.symbol_count, kernel_init=small, dtype=self.dtype, rngs=rngs)
        self.global_width = model.global_width
        if model.global_width:
            self.broadcast = nnx.Linear(
                model.global_width, model.width, use_bias=False, kernel_init=small, dtype=self.dtype, rngs=rngs
            )

    def next_logits(self, frame_HWS: jax.Array, inside_HW: jax.Array, action: jax.Array) -> jax.Array:
        """Returns each cell's logits after an action, from each cell's probabilities before it."""
        # A cell beyond the map is all zeros, like the padding of a window.
        frame_HWS = frame_HWS * inside_HW[..., None]
        windows = _windows(frame_HWS @ self.embedding[...], self.reach).astype(self.dtype)
        kernel = self.window_kernel[...][action].astype(self.dtype)
        local_HWD = jax.nn.relu(windows @ kernel + self.window_bias[...][action])

        hidden_HWD = self.hidden(local_HWD)
        if self.global_width:
            # A maximum says that something happened somewhere, and unlike a sum it does not grow with the board.
            anywhere = jnp.max(local_HWD[..., : self.global_width] * inside_HW[..., None], (0, 1))
            hidden_HWD += self.broadcast(anywhere)
        return self.output(jax.nn.relu(hidden_HWD)) + _PERSISTENCE * frame_HWS

    def step(self, grid_HW: jax.Array, action: jax.Array) -> jax.Array:
        """Returns the likeliest grid after one action."""
        chex.assert_rank([grid_HW, action], [2, 0])
        inside = grid_HW != OUTSIDE
        logits = self.next_logits(jax.nn.one_hot(grid_HW, self.symbol_count), inside, action)
        return jnp.where(inside, logits.argmax(-1).astype(grid_HW.dtype), grid_HW)

    def frames(self, first_HW: jax.Array, actions_T: jax.Array) -> jax.Array:
        """Returns the grid after each action: [T, H, W]."""

        def advance(grid_HW: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
            grid_HW = self.step(grid_HW, action)
            return grid_HW, grid_HW

        return jax.lax.scan(advance, first_HW, actions_T)[1]

    def predict(self, first_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> jax.Array:
        def advance(grid_HW: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, is_taken = step
            return jnp.where(is_taken, self.step(grid_HW, action), grid_HW), None

        return jax.lax.scan(advance, first_HW, (actions_T, jnp.arange(len(actions_T)) < length))[0]

    def score(self, walk: Walk) -> MapScore:
        """Scores the final map or, if the walk has its frames, the map after every action."""
        chex.assert_rank([walk.first, walk.actions, walk.length], [2, 1, 0])
        inside = walk.first != OUTSIDE

        def take_action(logits_HWS: jax.Array, action: jax.Array) -> jax.Array:
            return self.next_logits(jax.nn.softmax(logits_HWS), inside, action)

        # Where a batch shares one length, `cond` skips the padding. Recomputing keeps it from storing zeros for it.
        @jax.checkpoint
        def advance(logits_HWS: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            action, is_taken = step
            logits_HWS = jax.lax.cond(is_taken, take_action, lambda logits, _: logits, logits_HWS, action)
            return logits_HWS, logits_HWS

        taken = jnp.arange(len(walk.actions)) < walk.length
        first = _CERTAIN * jax.nn.one_hot(walk.first, self.symbol_count)
        last, each = jax.lax.scan(advance, first, (walk.actions, taken))
        final = score_map(last, walk.final)
        if walk.frames is None:
            return final
        steps = jax.vmap(score_map)(each, walk.frames)
        return MapScore(jnp.sum(steps.nll * taken), jnp.sum(steps.cells * taken), final.correct)


def _windows(cells_HWE: jax.Array, reach: int) -> jax.Array:
    """Returns, for each cell, the features of all cells within `reach` rows and columns of it, side by side."""
    rows, columns, _ = cells_HWE.shape
    offsets = range(2 * reach + 1)
    padded = jnp.pad(cells_HWE, ((reach, reach), (reach, reach), (0, 0)))
    strips = jnp.concatenate([padded[:, left : left + columns] for left in offsets], -1)
    return jnp.concatenate([strips[top : top + rows] for top in offsets], -1)
