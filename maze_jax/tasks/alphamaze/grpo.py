"""GRPO. A row of a batch is one prompt with its whole group, so a group never spans devices.

Shapes: B prompts, G completions of T tokens, K parts of the reward.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.alphamaze import GrpoConfig
from maze_jax.data.problems import Problem
from maze_jax.env.puzzles import Puzzle, Route
from maze_jax.formats.alphamaze.pieces import NOTHING, answered_route
from maze_jax.models.language.sampler import Sampler
from maze_jax.models.parameters import Parameters
from maze_jax.scoring.intervals import paired_difference
from maze_jax.scoring.judge import Verdict, judge, stack_routes
from maze_jax.scoring.rewards import PUBLISHED_REWARDS, Attempt, published_reward
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.tasks.alphamaze.bench import Answer, summarise
from maze_jax.training.task import Draw, HeldOut, Loss, Weights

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


class GrpoTask(AlphaMazeTask):
    config: GrpoConfig

    def __init__(self, config: GrpoConfig) -> None:
        super().__init__(config)
        self._parts = [f"reward/{part}" for part in PUBLISHED_REWARDS.get(config.grpo.reward, _JUDGE_REWARD)]
        self.metric_names = ("accuracy", "reward", *self._parts, "completion_tokens", "cut_off", "kl", "no_signal")

    def init(self, key: jax.Array) -> Weights:
        trainable, frozen = jax.device_get(super().init(key))
        return Weights(trainable, frozen | {_START + name: array for name, array in trainable.items()})

    def stored_start(self, frozen: Parameters) -> Weights:
        """The reference: the model as it was before the first update, when any adapters did nothing."""
        return Weights({name.removeprefix(_START): frozen[name] for name in frozen if name.startswith(_START)}, frozen)

    def draw(self, draw: Draw) -> tuple[jax.Array, ...]:
        settings, board, problems = self.config.grpo, self.stream.board, self.draw_problems(draw)
        prompts, model = self.policy.prompts(board, problems.grid), self.policy.bind(draw.weights)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(draw.step_key, draw.rows)
        stops, width = self.policy.vocabulary.stops, self.policy.reply_width(self.policy.problems(board))
        sampler = Sampler(width, stops, settings.temperature, settings.group_size)
        completions = sampler(model, model.read(prompts), keys)
        return prompts, completions, *self._reward(problems, completions), ~sampler.is_stop(completions).any(-1)

    def loss(self, weights: Weights, batch: Any, row_keys: jax.Array) -> Loss:
        prompts, completions, parts_BGK, solved, cut_off = batch
        own, reference = (
            model.log_probabilities(model.read(prompts), completions)[0]
            for model in map(self.policy.bind, (weights, self.stored_start(weights.frozen)))
        )
        counted, rewards = completions != NOTHING, parts_BGK.sum(-1)
        losses, kl = grpo_loss(own, reference, counted, rewards, self.config.grpo.beta)
        no_signal = rewards.min(-1) == rewards.max(-1)
        values = solved, rewards, *jnp.unstack(parts_BGK, axis=-1), counted.sum(-1), cut_off, kl, no_signal
        metrics = {name: (x.sum(), jnp.int32(x.size)) for name, x in zip(self.metric_names, values, strict=True)}
        return Loss(losses.sum(), jnp.int32(losses.size), metrics)

    def evaluate(self, weights: Weights, split: HeldOut) -> dict[str, Any]:
        tables = [self.held_out(split)]
        answers = self.bench.answer(weights, tables)
        return summarise(answers) | (self.against_start(weights, tables, answers) if split == "test" else {})

    def against_start(self, weights: Weights, tables: Sequence[Puzzle], answers: Sequence[Answer]) -> dict[str, Any]:
        """The scores of the start on the same mazes, and the paired gain over it."""
        first = self.bench.answer(self.stored_start(weights.frozen), tables)
        now, before = (np.array([answer.verdict for answer in own]) == Verdict.SOLVED for own in (answers, first))
        return {"start": summarise(first), "gain": paired_difference(now, before)}

    def _reward(self, problems: Problem, completions_BGT: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The parts [B, G, K], and which completions solve their maze."""
        published, shape = len(PUBLISHED_REWARDS.get(self.config.grpo.reward, ())), completions_BGT.shape[:2]
        if published or not self.policy.vocabulary.runs_on_device:
            like = [((*shape, published), np.float32), (completions_BGT.shape, np.int8), (shape, np.int32)]
            solutions = jax.vmap(self.stream.pieces.direct)(problems.solution)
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
        for group, pieces in zip(np.asarray(completions_BGT).tolist(), np.asarray(solutions).tolist(), strict=True):
            for text in map(self.policy.vocabulary.completion, group):
                attempt = Attempt(text, self.stream.pieces.text(pieces), self.config.data.spelling)
                parts.append(published_reward(preset, attempt) if preset in PUBLISHED_REWARDS else [])
                answers.append(self.policy.moves(text))
        routes: Any = stack_routes(answers, width)
        return [x.reshape(*shape, *x.shape[1:]) for x in (np.array(parts, np.float32), routes.moves, routes.length)]
