"""The `ppo` task. A row of a batch is the first T steps of one game, played on the device by the present policy."""

import dataclasses
import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from maze_jax.agents.hearing import Context
from maze_jax.agents.ppo.network import NOTHING_YET, PolicyNetwork, log_policy
from maze_jax.agents.ppo.player import PolicyPlayer
from maze_jax.agents.task import NetworkProbe, PlayerTask
from maze_jax.agents.telling import context_of, inventory_of, sentence_of
from maze_jax.aliases import Json, Tree
from maze_jax.config.players import PpoConfig, PpoSettings
from maze_jax.env.maze import Maze
from maze_jax.env.rules import initial_state
from maze_jax.env.variants import RULES
from maze_jax.nn.spec import ModuleSpec, Parameters
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights
from maze_jax.training.on_policy import OnPolicyLearner
from maze_jax.trees import take


class Experience(NamedTuple):
    """Played steps, a row for each. `inputs` are the network's, and `active` is false after the win."""

    inputs: tuple[Context, jax.Array, jax.Array]
    listed: jax.Array
    action: jax.Array
    log_probability: jax.Array
    value: jax.Array
    reward: jax.Array
    active: jax.Array
    won: jax.Array


class Episode(NamedTuple):
    steps: Experience
    advantage: jax.Array


@dataclasses.dataclass(frozen=True, eq=False)
class PpoObjective(Objective[Episode]):
    config: PpoConfig
    spec: ModuleSpec[PolicyNetwork]
    pool: Maze
    origin: Json

    metric_names = ("wins", "reward", "entropy")
    shown = ("wins", "reward")
    max_rows_on_cpu = 64

    def provenance(self) -> Json:
        return self.origin

    def constants(self) -> Maze:
        return self.pool

    def draw(self, inputs: BatchInputs) -> Episode:
        network = self.spec.bind(inputs.weights.trainable)

        def row(key: jax.Array) -> Episode:
            maze_key, play_key = jax.random.split(key)
            maze = take(inputs.constants, jax.random.randint(maze_key, (), 0, len(self.pool.tiles)))
            steps = play(network, maze, play_key, self.config)
            # The last step only lends its value to the one before.
            return Episode(take(steps, slice(-1)), advantages(steps, self.config.ppo))

        return jax.vmap(row)(inputs.row_keys)

    def loss(self, weights: Weights, batch: Episode, row_keys: jax.Array) -> Loss:
        network = self.spec.bind(weights.trainable)
        settings = self.config.ppo
        steps = batch.steps

        def advance_memory(memory: Tree, inputs: Tree) -> tuple[Tree, Tree]:
            memory, logits, value = network(memory, *inputs)
            return memory, (logits, value)

        logits, value = jax.vmap(lambda inputs: jax.lax.scan(advance_memory, network.blank_memory(), inputs)[1])(
            steps.inputs
        )
        chex.assert_equal_shape([value, steps.value, batch.advantage])
        log_probabilities = log_policy(logits, steps.listed)
        chosen = jnp.sum(log_probabilities * jax.nn.one_hot(steps.action, logits.shape[-1]), -1)
        ratio = jnp.exp(chosen - steps.log_probability)
        clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
        # Advantages are scaled by a constant, since a batch's own statistics would depend on the number of devices.
        advantage = settings.advantage_scale * batch.advantage
        surrogate = jnp.minimum(ratio * advantage, clipped * advantage)
        entropy = -jnp.sum(jnp.exp(log_probabilities) * log_probabilities, -1)
        losses = optax.l2_loss(value, steps.value + batch.advantage) - surrogate - settings.entropy_bonus * entropy

        count = steps.active.sum()
        games = jnp.int32(len(steps.active))
        metrics = {
            "wins": (steps.won.any(1).sum(), games),
            "reward": (steps.reward.sum(), games),
            "entropy": (jnp.sum(entropy * steps.active), count),
        }
        return Loss(jnp.sum(losses * steps.active), count, metrics)


def play(network: PolicyNetwork, maze: Maze, key: jax.Array, config: PpoConfig) -> Experience:
    """Plays a game. Wins are rare at first, so each thing picked up and each new cell earn a bonus."""
    assert maze.flashlight is not None and maze.grenades is not None
    listed = jnp.repeat(jnp.array([True, maze.flashlight.enabled, maze.grenades.enabled]), 4)
    first = initial_state(maze)

    def advance(carry: Tree, key: jax.Array) -> tuple[Tree, Experience]:
        state, memory, inputs, visited = carry
        memory, logits, value = network(memory, *inputs)
        log_probabilities = log_policy(logits, listed)
        action = jax.random.categorical(key, log_probabilities)
        after, event = RULES[config.data.rules](maze, state, action)
        assert after.kit is not None
        context = inputs[0]._replace(inventory=inventory_of(maze, after))

        found = jnp.any(context.inventory[:4] > inputs[0].inventory[:4]) | (after.kit.found_pack > state.kit.found_pack)
        is_new_cell = ~visited[*after.position]
        reward = (after.won & ~state.won) + config.ppo.pickup_bonus * found + config.ppo.cell_bonus * is_new_cell
        step = Experience(inputs, listed, action, log_probabilities[action], value, reward, ~state.won, after.won)
        return (after, memory, (context, action, sentence_of(event)), visited.at[*after.position].set(True)), step

    inputs = context_of(maze, first), jnp.int32(NOTHING_YET), jnp.int32(NOTHING_YET)
    visited = jnp.zeros(maze.canvas, bool).at[*maze.start].set(True)
    keys = jax.random.split(key, config.data.walk_steps + 1)
    return jax.lax.scan(advance, (first, network.blank_memory(), inputs, visited), keys)[1]


def advantages(steps: Experience, settings: PpoSettings) -> jax.Array:
    """Returns the generalised advantage estimate of each step but the last."""
    discounts = settings.discount * ~steps.won[:-1]
    errors = steps.reward[:-1] + discounts * steps.value[1:] - steps.value[:-1]

    def earlier(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, discount = step
        advantage = error + discount * settings.trace_decay * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.float32(0), (errors, discounts), reverse=True)[1]


class PpoTask(PlayerTask):
    config: PpoConfig
    network_base = PolicyNetwork

    def objective(self) -> PpoObjective:
        return PpoObjective(self.config, self.spec, self.pool, self.pool_provenance())

    def learner(self, objective: Objective, frozen: Parameters) -> OnPolicyLearner:
        return OnPolicyLearner(self.config, objective, frozen, self.config.ppo.updates)

    def player(self, weights: Weights) -> PolicyPlayer:
        return PolicyPlayer(self.spec, weights.trainable)

    @functools.cached_property
    def code_probe(self) -> NetworkProbe | None:
        return NetworkProbe(self.config.model_name, self.spec, _probe) if self.config.has_own_model else None


def _probe(network: PolicyNetwork, context: Context) -> Tree:
    memory = network(network.blank_memory(), context, jnp.int32(1), jnp.int32(2))[0]
    return network(memory, context, jnp.int32(3), jnp.int32(0))
