"""GRPO. A row of a batch is one prompt with its whole group, so a group never spans devices.

Shapes: B prompts, G completions of T tokens, K parts of the reward.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.bench import Answer, summarise_replies
from maze_jax.alphamaze.judge import Verdict, judge, stack_routes
from maze_jax.alphamaze.objective import ReplyBatch, ReplyObjective
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.problems import Problem
from maze_jax.alphamaze.puzzles import Puzzle, Route
from maze_jax.alphamaze.reports import BenchScores
from maze_jax.alphamaze.rewards import PUBLISHED_REWARDS, Attempt, published_reward
from maze_jax.alphamaze.task import AlphaMazeTask
from maze_jax.alphamaze.text.maze_tokens import answered_route
from maze_jax.config.alphamaze import GrpoConfig
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.sampler import Sampler
from maze_jax.nn.spec import Parameters
from maze_jax.scoring.intervals import paired_difference
from maze_jax.training.objective import BatchInputs, Loss, Weights

_START = "start."  # The prefix of the frozen copy of what trains.
_JUDGE_REWARD = {"solved": 1.0, "shortest": 0.25}


def advantages(rewards_BG: jax.Array) -> jax.Array:
    return (rewards_BG - rewards_BG.mean(-1, keepdims=True)) / (rewards_BG.std(-1, ddof=1, keepdims=True) + 1e-4)


def grpo_loss(
    own_BGT: jax.Array, reference_BGT: jax.Array, counted_BGT: jax.Array, rewards_BG: jax.Array, beta: float
) -> tuple[jax.Array, jax.Array]:
    """From log-probabilities, each completion's loss and KL estimate. A batch serves one update, so nothing clips."""
    ratio = jnp.exp(own_BGT - jax.lax.stop_gradient(own_BGT))
    gap = jnp.where(counted_BGT, reference_BGT - own_BGT, 0)
    kl = jnp.expm1(gap) - gap
    token_loss = beta * kl - ratio * advantages(rewards_BG)[..., None]
    return token_loss.mean(-1, where=counted_BGT), kl.mean(-1, where=counted_BGT)


def reference_weights(frozen: Parameters) -> Weights:
    """The model as it was before the first update, when any adapters did nothing."""
    return Weights({name.removeprefix(_START): frozen[name] for name in frozen if name.startswith(_START)}, frozen)


class GrpoBatch(ReplyBatch):
    """The replies are the model's own completions."""

    rewards_BGK: jax.Array
    solved_BG: jax.Array
    cut_off_BG: jax.Array


class GrpoObjective(ReplyObjective[GrpoBatch]):
    config: GrpoConfig

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        parts = [f"reward/{part}" for part in PUBLISHED_REWARDS.get(self.config.grpo.reward, _JUDGE_REWARD)]
        self.metric_names = ("accuracy", "reward", *parts, "completion_tokens", "cut_off", "kl", "no_signal")

    def draw(self, inputs: BatchInputs) -> GrpoBatch:
        settings, board, problems = self.config.grpo, self.stream.board, self.problems(inputs)
        prompts, model = self.policy.prompts(board, problems.grid), self.policy.bind(inputs.weights)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(inputs.step_key, inputs.rows)
        stops, width = self.policy.vocabulary.stops, self.policy.reply_width(self.policy.problems(board))
        sampler = Sampler(width, stops, settings.temperature, settings.group_size)
        completions = sampler(model, model.prefill(prompts), keys)
        return GrpoBatch(
            prompts, completions, *self._reward(problems, completions), ~sampler.is_stop(completions).any(-1)
        )

    def loss(self, weights: Weights, batch: GrpoBatch, row_keys: jax.Array) -> Loss:
        own, reference = (
            model.log_probabilities(model.prefill(batch.prompts_BP), batch.replies_BGT)[0]
            for model in map(self.policy.bind, (weights, reference_weights(weights.frozen)))
        )
        counted, rewards = batch.replies_BGT != PAD_ID, batch.rewards_BGK.sum(-1)
        losses, kl = grpo_loss(own, reference, counted, rewards, self.config.grpo.beta)
        no_signal = rewards.min(-1) == rewards.max(-1)
        parts = jnp.unstack(batch.rewards_BGK, axis=-1)
        values = batch.solved_BG, rewards, *parts, counted.sum(-1), batch.cut_off_BG, kl, no_signal
        metrics = {name: (x.sum(), jnp.int32(x.size)) for name, x in zip(self.metric_names, values, strict=True)}
        return Loss(losses.sum(), jnp.int32(losses.size), metrics)

    def _reward(self, problems: Problem, completions_BGT: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The parts [B, G, K], and which completions solve their maze."""
        published, shape = len(PUBLISHED_REWARDS.get(self.config.grpo.reward, ())), completions_BGT.shape[:2]
        if published or not self.policy.vocabulary.runs_on_device:
            like = [((*shape, published), np.float32), (completions_BGT.shape, np.int8), (shape, np.int32)]
            solutions = jax.vmap(self.stream.maze_tokens.direct)(problems.solution)
            results = [jax.ShapeDtypeStruct(*pair) for pair in like]
            parts, *read = jax.pure_callback(self._read, results, completions_BGT, solutions)
            routes = Route(*read)
        else:  # A program without a call to the host can be cached.
            route_of = functools.partial(answered_route, needs_thinking=self.config.data.reply != "direct")
            routes = jax.vmap(jax.vmap(route_of))(completions_BGT)
        solved = jax.vmap(jax.vmap(judge, (None, 0)))(problems.puzzle, routes)[0] == Verdict.SOLVED
        if not published:
            shortest = solved & (routes.length == problems.solution.length[:, None])
            parts = jnp.stack([solved, shortest], -1) * jnp.array(list(_JUDGE_REWARD.values()))
        return parts, solved

    def _read(self, completions_BGT: jax.Array, solutions: jax.Array) -> list[np.ndarray]:
        preset, (*shape, width) = self.config.grpo.reward, completions_BGT.shape
        parts, answers = [], []
        for group, ids in zip(np.asarray(completions_BGT).tolist(), np.asarray(solutions).tolist(), strict=True):
            for text in map(self.policy.vocabulary.completion, group):
                attempt = Attempt(text, self.stream.maze_tokens.text(ids), self.config.data.spelling)
                parts.append(published_reward(preset, attempt) if preset in PUBLISHED_REWARDS else [])
                answers.append(self.policy.moves(text))
        routes: Tree = stack_routes(answers, width)
        return [x.reshape(*shape, *x.shape[1:]) for x in (np.array(parts, np.float32), routes.moves, routes.length)]


@dataclasses.dataclass(frozen=True, eq=False)
class GrpoTask(AlphaMazeTask):
    def init(self, key: jax.Array) -> Weights:
        trainable, frozen = jax.device_get(super().init(key))
        return Weights(trainable, frozen | {_START + name: array for name, array in trainable.items()})

    def stored_start(self, frozen: Parameters) -> Weights:
        return reference_weights(frozen)

    def objective(self) -> GrpoObjective:
        return GrpoObjective(self.policy)

    def final_scores(self, weights: Weights, tables: Sequence[Puzzle], answers: Sequence[Answer]) -> BenchScores:
        """With the scores of the start on the same mazes, and the paired gain over it."""
        start = reference_weights(weights.frozen)
        if all(np.array_equal(array, start.trainable[name]) for name, array in weights.trainable.items()):
            first = answers
        else:
            first = self.bench.answer(start, tables)
        now, before = (np.array([answer.verdict for answer in own]) == Verdict.SOLVED for own in (answers, first))
        return summarise_replies(answers).replace(start=summarise_replies(first), gain=paired_difference(now, before))
