"""A head that is used only in training. It asks the bridge for the facts directly, with no language model between.

A gradient through the language model is dear and noisy. This one is cheap, and its accuracy shows what the frame holds.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from maze_jax.config.lm_memory import Kind
from maze_jax.env.cells import MOVES
from maze_jax.lm_memory.questions import BLOCKS, KINDS, SIGHTS, facts_of
from maze_jax.text.map_text import MAX_SIDE
from maze_jax.world.data.walks import Walk

PROBES = ("cell", "sights", "question", "answer")
_FEWEST_KINDS = 3  # A stored run's heads have room for these, whichever it asks.
# An answer's class is a sight, or one of these.
_NO, _YES, _SOME_CELL, _DECLINED = range(len(SIGHTS), len(SIGHTS) + 4)


class Probe(nnx.Module):
    def __init__(self, width: int, questions: Sequence[Kind], rngs: nnx.Rngs) -> None:
        kinds = max(_FEWEST_KINDS, *(KINDS.index(kind) + 1 for kind in questions))
        answers = 1 + (_DECLINED if "other" in questions else _SOME_CELL)
        # How many labels each head has, and of how many classes.
        shapes = (2, MAX_SIDE), (len(MOVES), len(SIGHTS)), (1, kinds * len(MOVES)), (1, answers)
        self.heads = nnx.List([nnx.Linear(width, labels * classes, rngs=rngs) for labels, classes in shapes])

    def __call__(
        self, read: jax.Array, asked: jax.Array | None, walk: Walk, kind: jax.Array, direction: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Returns the loss, and which probes are right, from the bridge's queries before the question and after it."""
        sights = jnp.asarray(facts_of(walk).sights_4)
        has_direction = (kind != KINDS.index("where")) & (kind != KINDS.index("other"))
        sight = sights[direction]
        is_blocked = jnp.asarray(BLOCKS)[sight]
        answers = {
            "where": _SOME_CELL,
            "beside": sight,
            "blocked": jnp.where(is_blocked, _YES, _NO),
            "open": jnp.where(is_blocked, _NO, _YES),
            "other": _DECLINED,
        }
        labels = (
            jnp.clip(walk.position, 0, walk.maze.size - 1),
            sights,
            (kind * len(MOVES) + direction * has_direction)[None],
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
