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
from maze_jax.env.winning import can_win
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


class Prediction(NamedTuple):
    log_probs: jax.Array
    value: jax.Array


class Agent(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Linear(FEATURES, width, rngs=rngs)
        self.gru = nnx.GRUCell(width, width, rngs=rngs)
        self.mix = nnx.Linear(2 * width, width, rngs=rngs)
        self.head = nnx.Linear(width, 5, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, memory: jax.Array, observation: HiddenObservation) -> tuple[jax.Array, Prediction]:
        """Returns the next memory and the prediction. A new game wipes the memory."""
        embedded = jax.nn.relu(self.embed(observation.features()))
        memory, _ = self.gru(memory * (observation.steps > 0)[..., None], embedded)
        out = self.head(jax.nn.relu(self.mix(jnp.concatenate([memory, embedded], -1))))
        return memory, Prediction(log_probs=jax.nn.log_softmax(out[..., :4]), value=out[..., 4])


class Players(NamedTuple):
    states: EnvState
    observation: HiddenObservation
    memory: jax.Array


class Experience(NamedTuple):
    """Steps that were played. Each field is [T, B]."""

    observation: HiddenObservation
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


def things_held(observation: HiddenObservation) -> jax.Array:
    return 1.0 * observation.has_key + observation.has_treasure + observation.has_exit_key


def act(agent: Agent, env: maze_jax.HiddenEnv, player: Players, key: jax.Array) -> tuple[Players, Experience]:
    """Takes one step of one player."""
    memory, (log_probs, value) = agent(player.memory, player.observation)
    action = jax.random.categorical(key, log_probs)
    state, outcome = env.step(player.states, action)
    # Wins are rare at first, so each thing picked up earns a bonus.
    picked_up = things_held(outcome.final_observation) - things_held(player.observation)
    step = Experience(
        observation=player.observation,
        action=action,
        log_probability=log_probs[action],
        value=value,
        reward=outcome.reward + PICKUP_BONUS * picked_up,
        done=outcome.done,
        success=outcome.success,
        good=outcome.good,
    )
    return Players(state, outcome.observation, memory), step


def advantages(played: Experience, last_value: jax.Array) -> jax.Array:
    """Returns generalised advantage estimates. The agent sees its budget, so running out ends a game as a win does."""

    def earlier(later: tuple[jax.Array, jax.Array], step: Experience) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        next_value, next_advantage = later
        advantage = step.reward - step.value + DISCOUNT * ~step.done * (next_value + TRACE_DECAY * next_advantage)
        return (step.value, advantage), advantage

    _, estimates = jax.lax.scan(earlier, (last_value, jnp.zeros_like(last_value)), played, reverse=True)
    return estimates


def loss(agent: Agent, memory: jax.Array, played: Experience, advantage: jax.Array) -> jax.Array:
    """Returns PPO's clipped loss, with a value loss and an entropy bonus."""
    _, predicted = jax.lax.scan(lambda memory, seen: agent(memory, seen), memory, played.observation)
    log_probs, value = predicted
    ratio = jnp.exp(jnp.sum(log_probs * jax.nn.one_hot(played.action, 4), -1) - played.log_probability)
    normalised = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    surrogate = jnp.minimum(ratio * normalised, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * normalised)
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, -1)
    return jnp.mean(optax.l2_loss(value, played.value + advantage) - surrogate - ENTROPY_BONUS * entropy)


def mazes(key: jax.Array, family: str, split: str, count: int) -> maze_jax.Maze:
    draw = functools.partial(maze_jax.generate_maze, family=family, split=split)
    return jax.lax.map(draw, jax.random.split(key, count), batch_size=256)


def training_mazes(key: jax.Array, family: str) -> maze_jax.Maze:
    """Returns a pool. A 3x3 family has so few layouts that an agent would memorise them, so half is more varied."""
    family_key, varied_key = jax.random.split(key)
    pool = mazes(family_key, family, "train", POOL)
    if pool.canvas != (3, 3):
        return pool
    varied = mazes(varied_key, "3x3-varied-winnable", "train", POOL)
    return jax.tree.map(lambda *halves: jnp.concatenate(halves), pool, varied)


def train(agent: Agent, family: str, updates: int, key: jax.Array) -> Agent:
    """Trains the agent. Each device has a share of the players and its own pool, and the gradients are averaged."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(0.5), optax.adam(optax.linear_schedule(RATE, 0.0, updates * MINIBATCHES), eps=1e-5)
    )
    count = PLAYERS // jax.local_device_count()

    def learn(learner: tuple, minibatch: tuple) -> tuple[tuple, None]:
        agent, optimizer_state = learner
        gradients = jax.lax.pmean(jax.grad(loss)(agent, *minibatch), "devices")
        changes, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(agent, changes), optimizer_state), None

    def update(env: maze_jax.HiddenEnv, carry: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
        learner, before = carry
        agent, _ = learner
        step = jax.vmap(functools.partial(act, agent, env))
        after, played = jax.lax.scan(step, before, jax.random.split(key, (STEPS, count)))
        _, last = agent(after.memory, after.observation)
        advantage = advantages(played, last.value)

        # Minibatches divide the players and not the steps, since the GRU must see each player's steps in order.
        memories = jnp.stack(jnp.split(before.memory, MINIBATCHES))
        parts = jax.tree.map(lambda x: jnp.stack(jnp.split(x, MINIBATCHES, 1)), (played, advantage))
        learner, _ = jax.lax.scan(learn, learner, (memories, *parts))
        games = jnp.array([played.success.sum(), played.done.sum()])
        return (learner, after), jax.lax.psum(games, "devices")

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
        steps = number * (updates // REPORTS) * STEPS * PLAYERS
        print(f"{steps:>12,} steps: won {won:,} of {ended:,} games", flush=True)
    return jax.device_get(learner[0])


@jax.jit
def score(agent: Agent, pool: maze_jax.Maze, key: jax.Array) -> jax.Array:
    """Plays one game in each maze. Returns which were a success, and which were good."""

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
    agent = Agent(WIDTH.value, nnx.Rngs(SEED.value))
    players = {"A random player": agent}  # An untrained agent takes each action with the same chance.

    # A river can make a maze impossible, and losing there says nothing about a player.
    pool = mazes(jax.random.key(0), FAMILY.value, SPLIT.value, GAMES.value)
    winnable = np.asarray(jax.lax.map(can_win, pool, batch_size=256))
    if not winnable.any():
        raise app.UsageError("none of the mazes to score on can be won; raise --games")
    if not winnable.all():
        print(f"{np.sum(~winnable):,} of the {GAMES.value:,} mazes cannot be won, and are left out.")
    pool = jax.tree.map(lambda array: array[winnable], pool)

    if UPDATES.value:
        players["The agent"] = train(agent, FAMILY.value, UPDATES.value, jax.random.key(SEED.value))
    for name, player in players.items():
        success, good = np.asarray(score(player, pool, jax.random.key(1)))
        for kind, games in (("success", success), ("good", good)):
            interval = mean_interval(games, layout_labels(pool))
            bounds = f"{interval[0]:.1%} to {interval[1]:.1%}" if interval else TOO_FEW_LAYOUTS
            print(f"{name}, {SPLIT.value} layouts, {kind}: {games.mean():.1%} ({bounds})")


if __name__ == "__main__":
    app.run(main)
