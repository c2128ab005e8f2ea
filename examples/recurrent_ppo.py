"""PPO with a GRU, on the game with the map hidden: python examples/recurrent_ppo.py --family=4x4-keys

The agent is told only what each action came to, so it must remember where it has been. Mazes, games and updates are
all made on the device. Shapes: T steps, B players.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from flax import nnx

import maze_jax
from maze_jax.env import EnvState, HiddenObservation
from maze_jax.env.hidden import FEATURES
from maze_jax.scoring.intervals import TOO_FEW_LAYOUTS, mean_interval
from maze_jax.scoring.overlap import layout_labels

FAMILY = flags.DEFINE_string("family", "3x3-keys", "The mazes.")
UPDATES = flags.DEFINE_integer("updates", 600, "Each learns from 64 steps of every player.", lower_bound=0)
WIDTH = flags.DEFINE_integer("width", 64, "Of the agent's memory.", lower_bound=1)
SPLIT = flags.DEFINE_enum("split", "test", ["valid", "test"], "The unseen layouts to score on. Tune on valid.")
GAMES = flags.DEFINE_integer("games", 10_000, "How many games to score, each in a maze of its own.", lower_bound=1)
SEED = flags.DEFINE_integer("seed", 0, "Of the training run.", lower_bound=0)

PLAYERS = 256
STEPS = 64
MINIBATCHES = 8
POOL = 8192
REPORTS = 10
RATE = 3e-3
DISCOUNT = 0.98
TRACE_DECAY = 0.9
CLIP = 0.2
ENTROPY_BONUS = 0.01
PICKUP_BONUS = 0.5


class Agent(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Linear(FEATURES, width, rngs=rngs)
        self.gru = nnx.GRUCell(width, width, rngs=rngs)
        self.mix = nnx.Linear(2 * width, width, rngs=rngs)
        self.head = nnx.Linear(width, 5, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, memory: jax.Array, told: HiddenObservation) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        """The next memory, with the logits of the four actions and the value. A new game wipes the memory."""
        heard = jax.nn.relu(self.embed(told.features()))
        memory, _ = self.gru(memory * (told.steps > 0)[..., None], heard)
        out = self.head(jax.nn.relu(self.mix(jnp.concatenate([memory, heard], -1))))
        return memory, (jax.nn.log_softmax(out[..., :4]), out[..., 4])


class Players(NamedTuple):
    states: EnvState
    told: HiddenObservation
    memory: jax.Array


class Experience(NamedTuple):
    """Each is [T, B]."""

    told: HiddenObservation
    action: jax.Array
    log_probability: jax.Array
    value: jax.Array
    reward: jax.Array
    done: jax.Array
    success: jax.Array
    good: jax.Array


def begin(agent: Agent, env: maze_jax.HiddenEnv, key: jax.Array) -> Players:
    states, first = env.reset(key)
    return Players(states, first.observation, jnp.zeros(agent.gru.hidden_features))


def act(agent: Agent, env: maze_jax.HiddenEnv, player: Players, key: jax.Array) -> tuple[Players, Experience]:
    """One step of one player. Wins are rare at first, so each thing picked up earns a bonus."""
    memory, (logs, value) = agent(player.memory, player.told)
    action = jax.random.categorical(key, logs)
    state, outcome = env.step(player.states, action)
    before, after = (
        1.0 * x.has_key + x.has_treasure + x.has_exit_key for x in (player.told, outcome.final_observation)
    )
    reward = outcome.reward + PICKUP_BONUS * (after - before)
    step = Experience(player.told, action, logs[action], value, reward, outcome.done, outcome.success, outcome.good)
    return Players(state, outcome.observation, memory), step


def advantages(played: Experience, last_value: jax.Array) -> jax.Array:
    """Generalised advantage estimation. The agent sees its budget, so the end of that ends the game as a win does."""

    def earlier(later: tuple[jax.Array, jax.Array], step: Experience) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        advantage = step.reward - step.value + DISCOUNT * ~step.done * (later[0] + TRACE_DECAY * later[1])
        return (step.value, advantage), advantage

    return jax.lax.scan(earlier, (last_value, jnp.zeros_like(last_value)), played, reverse=True)[1]


def loss(agent: Agent, memory: jax.Array, played: Experience, advantage: jax.Array) -> jax.Array:
    logs, value = jax.lax.scan(lambda memory, told: agent(memory, told), memory, played.told)[1]
    ratio = jnp.exp(jnp.sum(logs * jax.nn.one_hot(played.action, 4), -1) - played.log_probability)
    scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * scaled, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * scaled)
    entropy = -jnp.sum(jnp.exp(logs) * logs, -1)
    return jnp.mean(optax.l2_loss(value, played.value + advantage) - gain - ENTROPY_BONUS * entropy)


def mazes(key: jax.Array, family: str, split: str, count: int) -> maze_jax.Maze:
    draw = functools.partial(maze_jax.generate_maze, family=family, split=split)
    return jax.lax.map(draw, jax.random.split(key, count), batch_size=256)


def training_mazes(key: jax.Array, family: str) -> maze_jax.Maze:
    """A 3x3 family has so few layouts that an agent would learn them by heart, so half its pool is more varied."""
    own_key, other_key = jax.random.split(key)
    own = mazes(own_key, family, "train", POOL)
    if own.canvas != (3, 3):
        return own
    varied = mazes(other_key, "3x3-varied-winnable", "train", POOL)
    return jax.tree.map(lambda *halves: jnp.concatenate(halves), own, varied)


def train(agent: Agent, family: str, updates: int, key: jax.Array) -> Agent:
    """Each device has a share of the players and a pool of mazes of its own, and the gradients are averaged."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(0.5), optax.adam(optax.linear_schedule(RATE, 0.0, updates * MINIBATCHES), eps=1e-5)
    )
    count = PLAYERS // jax.local_device_count()

    def learn(learner: tuple, minibatch: tuple) -> tuple[tuple, None]:
        gradient = jax.lax.pmean(jax.grad(loss)(learner[0], *minibatch), "devices")
        change, moments = optimizer.update(gradient, learner[1])
        return (optax.apply_updates(learner[0], change), moments), None

    def update(env: maze_jax.HiddenEnv, carry: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        learner, before = carry
        step = jax.vmap(functools.partial(act, learner[0], env))
        after, played = jax.lax.scan(step, before, jax.random.split(key, (STEPS, count)))
        advantage = advantages(played, learner[0](after.memory, after.told)[1][1])
        parts = jax.tree.map(lambda x: jnp.stack(jnp.split(x, MINIBATCHES, 1)), (played, advantage))
        learner = jax.lax.scan(learn, learner, (jnp.stack(jnp.split(before.memory, MINIBATCHES)), *parts))[0]
        return (learner, after), jax.lax.psum(jnp.array([played.success.sum(), played.done.sum()]), "devices")

    @functools.partial(jax.pmap, axis_name="devices", in_axes=(None, 0), out_axes=None)
    def stage(learner: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        pool_key, begin_key, play_key = jax.random.split(key, 3)
        env = maze_jax.HiddenEnv.create(training_mazes(pool_key, family))
        players = jax.vmap(functools.partial(begin, learner[0], env))(jax.random.split(begin_key, count))
        keys = jax.random.split(play_key, updates // REPORTS)
        (learner, _), games = jax.lax.scan(functools.partial(update, env), (learner, players), keys)
        return learner, games.sum(0)

    learner = agent, optimizer.init(agent)  # type: ignore[arg-type]
    for number, keys in enumerate(jax.random.split(key, (REPORTS, jax.local_device_count())), 1):
        learner, (won, ended) = stage(learner, keys)
        print(
            f"{number * (updates // REPORTS) * STEPS * PLAYERS:>12,} steps: won {won:,} of {ended:,} games", flush=True
        )
    return jax.device_get(learner[0])


@jax.jit
def score(agent: Agent, pool: maze_jax.Maze, key: jax.Array) -> jax.Array:
    """One game in each maze. Returns which were a success, and which were good."""

    def play(maze: maze_jax.Maze, key: jax.Array) -> jax.Array:
        env = maze_jax.HiddenEnv.create(maze, auto_reset=False)
        keys = jax.random.split(key, max(70, 10 * maze.tiles.size))  # The usual budget.
        played = jax.lax.scan(functools.partial(act, agent, env), begin(agent, env, key), keys)[1]
        return jnp.array([played.success.any(), played.good.any()])

    return jax.vmap(play)(pool, jax.random.split(key, len(pool.start))).T


def main(_: list[str]) -> None:
    if UPDATES.value % REPORTS:
        raise app.UsageError(f"--updates must be a multiple of {REPORTS}")
    maze_jax.use_each_core(PLAYERS // MINIBATCHES)
    # An untrained agent takes each action with the same chance.
    players = {"A random player": (agent := Agent(WIDTH.value, nnx.Rngs(SEED.value)))}
    pool = mazes(jax.random.key(0), FAMILY.value, SPLIT.value, GAMES.value)
    if UPDATES.value:
        players["The agent"] = train(agent, FAMILY.value, UPDATES.value, jax.random.key(SEED.value))
    for name, player in players.items():
        for kind, games in zip(("success", "good"), np.asarray(score(player, pool, jax.random.key(1))), strict=True):
            interval = mean_interval(games, layout_labels(pool))
            bounds = f"{interval[0]:.1%} to {interval[1]:.1%}" if interval else TOO_FEW_LAYOUTS
            print(f"{name}, {SPLIT.value} layouts, {kind}: {games.mean():.1%} ({bounds})")


if __name__ == "__main__":
    app.run(main)
