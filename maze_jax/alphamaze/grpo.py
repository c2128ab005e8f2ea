"""GRPO. A row of a batch is one prompt with its whole group, so a group never spans devices.

Shapes: B prompts, G completions of T tokens, K parts of the reward.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from maze_jax.aliases import Json, Tree
from maze_jax.alphamaze.bench import Answer, Bench, layouts_of
from maze_jax.alphamaze.grpo_loss import PerTokenLogps, grpo_loss
from maze_jax.alphamaze.judge import Verdict
from maze_jax.alphamaze.objective import ReplyBatch, ReplyObjective
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.rewards import Rewards
from maze_jax.alphamaze.scores import BenchScores
from maze_jax.alphamaze.task import AlphaMazeTask
from maze_jax.alphamaze.training_set import TrainingSet
from maze_jax.config.alphamaze import GrpoConfig
from maze_jax.devices import cluster
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.sampler import Sampler
from maze_jax.nn.spec import Parameters
from maze_jax.scoring.intervals import paired_difference
from maze_jax.training.objective import BatchInputs, Loss, LossFn, Objective, Weights
from maze_jax.training.on_policy import OnPolicyLearner
from maze_jax.training.step import State, Steps
from maze_jax.trees import take

_START = "start."  # The prefix of the frozen copy of what trains.
_LOGGED_COMPLETIONS = 4
_GROUPS_SKIPPED_TOGETHER = 4
_HARDLY_ANY_SIGNAL = 0.99  # Of the groups.


def reference_weights(frozen: Parameters) -> Weights:
    """Returns the model as it was before the first update, when any adapters did nothing."""
    return Weights({name.removeprefix(_START): frozen[name] for name in frozen if name.startswith(_START)}, frozen)


class GrpoBatch(ReplyBatch):
    """The replies are the model's own completions."""

    rewards_BGK: jax.Array
    solved_BG: jax.Array
    cut_off_BG: jax.Array
    grids_BN: jax.Array
    rows_B: jax.Array
    old_logps_BGT: jax.Array | None  # Their log-probabilities when drawn, where a batch serves several updates.

    @property
    def no_signal_B(self) -> jax.Array:
        rewards = self.rewards_BGK.sum(-1)
        return rewards.min(-1) == rewards.max(-1)


class Sample(NamedTuple):
    """The first prompt of a step with a few of its completions, for `samples.jsonl`."""

    grid: jax.Array
    completions: jax.Array
    rewards: jax.Array
    solved: jax.Array


class GrpoObjective(ReplyObjective[GrpoBatch]):
    config: GrpoConfig
    shown = ("reward", "accuracy")  # The advantages of a group sum to 0, and so, nearly, does the loss.

    def __init__(self, policy: Policy, files: TrainingSet | None, provenance: Json) -> None:
        super().__init__(policy, files, provenance)
        settings = self.config.grpo
        self.rewards = Rewards(policy, self.stream, settings)
        reward_parts = [f"reward/{part}" for part in self.rewards.parts]
        self.metric_names = ("accuracy", "reward", *reward_parts, "completion_tokens", "cut_off", "kl", "no_signal")
        if settings.updates > 1:
            self.metric_names += ("clipped",)
        # Without the KL term, a group without a signal has no gradient, so microbatches of those need no model.
        self._skips = not settings.beta
        self.max_rows_on_cpu = _GROUPS_SKIPPED_TOGETHER if self._skips else None
        width = policy.reply_width(policy.problems(self.stream.board))
        self.sampler = Sampler(width, policy.vocabulary.stops, settings.temperature, settings.group_size)

    def draw(self, inputs: BatchInputs) -> GrpoBatch:
        """Samples a group of completions for each prompt, and rewards them."""
        problems = self.problems(inputs)
        prompts = self.policy.prompts(self.stream.board, problems.grid)
        model = self.policy.bind(inputs.weights)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(inputs.step_key, inputs.rows)
        context = model.prefill(prompts)
        completions = self.sampler(model, context, keys)

        old_logps = None
        if self.config.grpo.updates > 1:
            count = self.config.microbatches
            microbatches = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), (context, completions))
            old_logps = jax.lax.map(lambda part: model.log_probabilities(*part)[0], microbatches)
            old_logps = old_logps.reshape(completions.shape)

        cut_off = ~self.sampler.is_stop(completions).any(-1)
        rewards, solved = self.rewards(problems, completions)
        batch = GrpoBatch(prompts, completions, rewards, solved, cut_off, problems.grid, inputs.rows, old_logps)
        # The groups without a signal go last, so that they fill whole microbatches.
        return take(batch, jnp.argsort(batch.no_signal_B)) if self._skips else batch

    def losses(self, batch: GrpoBatch) -> tuple[jax.Array, Sequence[LossFn]]:
        index, losses = super().losses(batch)
        if not self._skips:
            return index, losses
        return jnp.where(batch.no_signal_B.all(), 0, index + 1), [self._loss_without_signal, *losses]

    def loss(self, weights: Weights, batch: GrpoBatch, row_keys: jax.Array) -> Loss:
        def per_token_logps(weights: Weights) -> jax.Array:
            model = self.policy.bind(weights)
            return model.log_probabilities(model.prefill(batch.prompts_BP), batch.replies_BGT)[0]

        width = batch.replies_BGT.shape[-1]
        logps = PerTokenLogps(
            policy=per_token_logps(weights),
            old=None if batch.old_logps_BGT is None else batch.old_logps_BGT[..., :width],
            reference=per_token_logps(reference_weights(weights.frozen)) if self.config.grpo.beta else None,
        )
        return self._loss(logps, batch)

    def _loss_without_signal(self, weights: Weights, batch: GrpoBatch, row_keys: jax.Array) -> Loss:
        return self._loss(PerTokenLogps(jnp.zeros(batch.replies_BGT.shape)), batch)

    def _loss(self, logps: PerTokenLogps, batch: GrpoBatch) -> Loss:
        settings = self.config.grpo
        completion_mask = batch.replies_BGT != PAD_ID
        rewards = batch.rewards_BGK.sum(-1)
        loss = grpo_loss(logps, completion_mask, rewards, settings)
        values = {
            "accuracy": batch.solved_BG,
            "reward": rewards,
            **{f"reward/{part}": batch.rewards_BGK[..., k] for k, part in enumerate(self.rewards.parts)},
            "completion_tokens": completion_mask.sum(-1),
            "cut_off": batch.cut_off_BG,
            "kl": loss.kl_BG if settings.beta else jnp.zeros(0),
            "no_signal": batch.no_signal_B,
        }
        metrics = {name: (x.sum(), jnp.int32(x.size)) for name, x in values.items()}
        if settings.updates > 1:
            metrics["clipped"] = loss.clipped, completion_mask.sum()
        return Loss(loss.total, loss.weight, metrics)

    def advice(self, logged: Mapping[str, float | None]) -> str | None:
        if (logged["no_signal"] or 0) < _HARDLY_ANY_SIGNAL:
            return None
        if (logged["cut_off"] or 0) > 0.5:
            remedy = "Most completions are cut off: raise config.data.max_reply_tokens, or start from more SFT."
        elif (logged["accuracy"] or 0) < 0.5:
            remedy = (
                "Few mazes are solved: start from more SFT (config.model.from_run), take shorter mazes "
                "(config.data.max_moves), raise config.grpo.group_size, or pay for progress (config.grpo.reward)."
            )
        else:
            remedy = "Most mazes are solved: take harder ones, or raise config.grpo.temperature or group_size."
        return f"hardly any group has a signal, since all its completions earn the same reward. {remedy}"


class GrpoLearner(OnPolicyLearner):
    """GRPO's step. It keeps a few completions for the log, and changes nothing once a user's reward has failed."""

    objective: GrpoObjective

    def __init__(self, objective: GrpoObjective, frozen: Parameters) -> None:
        self._settings = objective.config.grpo
        # Without the KL term, the step has no use for the reference model, which then stays on the host.
        needed = {name: x for name, x in frozen.items() if self._settings.beta or not name.startswith(_START)}
        super().__init__(objective.config, objective, needed, self._settings.updates)
        self.frozen = frozen | self.frozen

    def train_step(
        self, state: State, frozen: Parameters, batch: GrpoBatch, row_keys: jax.Array
    ) -> tuple[State, jax.Array, Tree]:
        updated, metrics, _ = super().train_step(state, frozen, batch, row_keys)
        if self._settings.has_own_reward:  # A reward that fails pays NaN from then on.
            updated = optax.tree.where(jnp.isfinite(metrics[0, 0]), updated, state)

        first = batch.rows_B.argmin()
        group = batch.replies_BGT, batch.rewards_BGK.sum(-1), batch.solved_BG.astype(jnp.int32)
        sample = Sample(batch.grids_BN[first], *take(group, (first, slice(_LOGGED_COMPLETIONS))))
        return updated, metrics, sample

    def blank_aux(self) -> Sample:
        rows, columns = self.objective.stream.board
        count = min(_LOGGED_COMPLETIONS, self._settings.group_size)
        return Sample(
            grid=jnp.zeros(rows * (3 * columns + 1) - 1, jnp.int32),
            completions=jnp.zeros((count, self.objective.sampler.length), jnp.int32),
            rewards=jnp.zeros(count),
            solved=jnp.zeros(count, jnp.int32),
        )

    def finish_call(self, state: State, metrics: np.ndarray, aux: Sample) -> Steps:
        if not len(metrics):
            return Steps(state, metrics)
        is_good = np.isfinite(metrics[:, 0, 0])
        own_reward = self.objective.rewards.own
        # Every host sees the NaN, but only one may know its cause.
        if own_reward and not is_good.all() and cluster.gather(bool(own_reward.failure)).any():
            return Steps(state, metrics[: is_good.argmin()], failure=own_reward.failure or "another host failed")

        prompt = self.objective.stream.maze_tokens.text(aux.grid.tolist())
        text_of = self.objective.policy.vocabulary.completion
        samples = [
            {"Prompt": prompt, "completion": text_of(tokens.tolist()), "reward": float(reward), "solved": bool(solved)}
            for tokens, reward, solved in zip(aux.completions, aux.rewards, aux.solved, strict=True)
        ]
        return Steps(state, metrics, samples)


@dataclasses.dataclass(frozen=True, eq=False)
class GrpoTask(AlphaMazeTask):
    def init(self, key: jax.Array) -> Weights:
        trainable, frozen = jax.device_get(super().init(key))
        return Weights(trainable, frozen | {_START + name: array for name, array in trainable.items()})

    def stored_start(self, frozen: Parameters) -> Weights:
        return reference_weights(frozen)

    def objective(self) -> GrpoObjective:
        return GrpoObjective(self.policy, self.training_set, self.check_data())

    def learner(self, objective: Objective, frozen: Parameters) -> GrpoLearner:
        assert isinstance(objective, GrpoObjective)
        return GrpoLearner(objective, frozen)

    def final_scores(
        self,
        bench: Bench,
        weights: Weights,
        tables: Sequence[Puzzle],
        answers: Sequence[Answer],
        samples: int | None = None,
    ) -> BenchScores:
        """With the scores of the start on the same mazes, and the paired gain over it."""
        start = reference_weights(weights.frozen)
        if all(np.array_equal(array, start.trainable[name]) for name, array in weights.trainable.items()):
            first = answers
        else:
            first = bench.answer(start, tables)
        now = np.array([answer.verdict == Verdict.SOLVED for answer in answers])
        before = np.array([answer.verdict == Verdict.SOLVED for answer in first])
        scores = super().final_scores(bench, weights, tables, answers, samples)
        return scores.replace(
            start=super().final_scores(bench, start, tables, first, samples),
            gain=paired_difference(now, before, layouts_of(answers)),
        )
