"""A head that is used only in training. It asks the bridge for the facts directly, with no language model between.

A gradient through the language model is dear and noisy. This one is cheap, and its accuracy shows what the frame holds.
"""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from maze_jax.env.cells import MOVES
from maze_jax.lm_memory.questions import BLOCKS, KINDS, SIGHTS, facts_of
from maze_jax.text.map_text import MAX_SIDE
from maze_jax.world.data.walks import Walk

PROBES = ("cell", "sights", "question", "answer")
# How many labels each has, and of how many classes. An answer is a sight, no, yes, or some cell.
_SHAPES = ((2, MAX_SIDE), (len(MOVES), len(SIGHTS)), (1, len(KINDS) * len(MOVES)), (1, len(SIGHTS) + 3))


class Probe(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.heads = nnx.List([nnx.Linear(width, labels * classes, rngs=rngs) for labels, classes in _SHAPES])

    def __call__(
        self, read: jax.Array, asked: jax.Array | None, walk: Walk, kind: jax.Array, direction: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Returns the loss, and which probes are right, from the bridge's queries before the question and after it."""
        sights = jnp.asarray(facts_of(walk).sights_4)
        is_where = kind == KINDS.index("where")
        sight = sights[direction]
        answers = {"where": len(SIGHTS) + 2, "beside": sight, "blocked": len(SIGHTS) + jnp.asarray(BLOCKS)[sight]}
        labels = (
            jnp.clip(walk.position, 0, walk.maze.size - 1),
            sights,
            (kind * len(MOVES) + direction * ~is_where)[None],
            jnp.array([answers[each] for each in KINDS])[kind][None],
        )
        loss = jnp.float32(0)
        right = {}
        for name, head, source, label in zip(PROBES, self.heads, (read, read, asked, asked), labels, strict=True):
            if source is not None:
                logits = head(source.mean(0)).reshape(len(label), -1)
                loss += optax.softmax_cross_entropy_with_integer_labels(logits, label).mean()
                right[name] = jnp.all(logits.argmax(-1) == label)
        return loss, right
