"""The part of `cellular` for text traces: what earlier sentences add to the state, and what it says of the next.

Shapes: H by W cells, T actions, D width, M as in belief.py.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.models.cellular import belief
from maze_jax.models.cellular.map_encoder import MapEncoding, normalise
from maze_jax.models.tokens import PAD, SENTENCE_BYTES, VOCABULARY, Example
from maze_jax.nn.layers import LayerFactory, scan


class SentenceEncoding(NamedTuple):
    """For each action: the vector from which its sentence is written, which uses earlier sentences only; and the
    belief and the slots once that sentence has been heard.
    """

    states_TD: jax.Array
    beliefs_THW: jax.Array
    carried_TD: jax.Array


class SentenceEncoder(nnx.Module):
    def __init__(self, factory: LayerFactory, transitions: int) -> None:
        model = factory.config.model
        self.keeps_notes, self.remat = model.notes, model.remat
        self.bytes = factory.embed(VOCABULARY, model.width, 1.0)
        self.places = factory.embed(SENTENCE_BYTES, model.width, 1.0)
        self.hear = factory.linear(model.width, model.width)
        self.steer = factory.linear(model.width, 4 * transitions, nnx.initializers.zeros)
        self.latch = factory.linear(model.width, model.width)
        self.actions = factory.embed(4, model.width, 1.0)
        self.combine = factory.linear((6 + model.notes) * model.width, 4 * model.width)
        self.conclude = factory.linear(4 * model.width, model.width)

    def __call__(self, example: Example, encoding: MapEncoding) -> SentenceEncoding:
        placed = self.bytes(example.answers) * self.places.first(SENTENCE_BYTES) * (example.answers != PAD)[..., None]
        sentence_TD = jax.nn.gelu(self.hear(normalise(placed.sum(1)))).astype(jnp.float32)
        chosen_T4 = jax.nn.one_hot(example.actions, 4)
        steering_TM = jnp.sum(self.steer(sentence_TD).reshape(*chosen_T4.shape, -1) * chosen_T4[..., None], 1)
        # A slot can only rise, so what was picked up stays however long the walk.
        carried_TD = jax.lax.cummax(jax.nn.sigmoid(self.latch(sentence_TD).astype(jnp.float32) - 2))
        earlier_TD = jnp.pad(carried_TD[:-1], ((1, 0), (0, 0)))

        def update(carry: tuple, step: tuple) -> tuple[tuple, tuple]:
            (belief_HW, notes_4HWD), (action, chosen_4, sentence_D, steering_M) = carry, step
            here_D = jnp.sum(belief_HW[..., None] * encoding.features_HWD, (0, 1))
            seen = [(chosen_4[:, None] * here_D).ravel()]
            if self.keeps_notes:
                pen = (chosen_4[:, None, None] * belief_HW)[..., None]
                seen.append(jnp.sum(pen * notes_4HWD, (0, 1, 2)))
                notes_4HWD += pen * (sentence_D - notes_4HWD)
            transition_probs = jax.nn.softmax(encoding.transition_logits_4MHW[action] + steering_M[:, None, None], 0)
            belief_HW = belief.spread(belief_HW, transition_probs, encoding.jumps(action), encoding.board_HW)
            belief_HW /= belief_HW.sum() + 1e-6
            return (belief_HW, notes_4HWD), (jnp.concatenate(seen), belief_HW)

        notes = jnp.zeros((4, *encoding.features_HWD.shape)) if self.keeps_notes else None
        steps = example.actions, chosen_T4, sentence_TD, steering_TM
        seen, beliefs_THW = scan(update, (encoding.first_belief_HW, notes), steps, remat=self.remat)[1]
        hidden = self.combine(jnp.concatenate([seen, earlier_TD, self.actions(example.actions)], -1))
        return SentenceEncoding(self.conclude(jax.nn.gelu(hidden)), beliefs_THW, carried_TD)
