"""The recurrent policy as a player. It samples its actions, as it did in training."""

import functools

import jax
import numpy as np

from maze_jax.agents import hearing
from maze_jax.agents.ppo.network import NOTHING_YET, PolicyNetwork, log_policy
from maze_jax.aliases import Json, Tree
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.nn.spec import ModuleSpec, Parameters, weights_digest


class PolicyPlayer:
    def __init__(self, spec: ModuleSpec[PolicyNetwork], parameters: Parameters) -> None:
        self._spec = spec
        self._parameters = jax.device_put(parameters)
        self.fingerprint = weights_digest(parameters)
        self.reseed(0)

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def begin(self, start: Json) -> str:
        """Starts a new game, and returns the first action."""
        self._context = hearing.opening_context(start)
        self._listed = np.isin(ALL_ACTIONS, start["actions"])
        self._memory = self._spec.bind(self._parameters).blank_memory()
        self._action = NOTHING_YET
        return self._choose(NOTHING_YET)

    def act(self, reply: Json) -> str:
        """Hears the reply to its last action, and returns the next."""
        self._context = self._context._replace(inventory=hearing.inventory_numbers(reply["inventory"]))
        return self._choose(hearing.sentence_number(reply["text"]))

    def _choose(self, sentence: int) -> str:
        inputs = self._context, self._action, sentence
        self._memory, log_probabilities = _advance(self._spec, self._parameters, self._memory, inputs, self._listed)
        self._action = int(np.argmax(np.asarray(log_probabilities) + self._random.gumbel(size=len(ALL_ACTIONS))))
        return ALL_ACTIONS[self._action]


@functools.partial(jax.jit, static_argnums=0)
def _advance(spec: ModuleSpec[PolicyNetwork], parameters: Parameters, memory: Tree, inputs: Tree, listed: Tree) -> Tree:
    memory, logits, _ = spec.bind(parameters)(memory, *inputs)
    return memory, log_policy(logits, listed)
