"""GRPO. A row of a batch is one prompt with its whole group, so a group never spans devices.

Shapes: B prompts, G completions of T tokens, K parts of the reward.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.alphamaze.bench import Answer, Bench, layouts_of
from maze_jax.alphamaze.grpo_loss import LogProbabilities, grpo_loss
from maze_jax.alphamaze.judge import Verdict
from maze_jax.alphamaze.objective import ReplyBatch, ReplyObjective
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.reports import BenchScores
from maze_jax.alphamaze.rewards import Rewards
from maze_jax.alphamaze.task import AlphaMazeTask
from maze_jax.alphamaze.training_set import TrainingSet
from maze_jax.config.alphamaze import GrpoConfig
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.sampler import Sampler
from maze_jax.nn.spec import Parameters
from maze_jax.scoring.intervals import paired_difference
from maze_jax.training.objective import BatchInputs, Loss, Weights
from maze_jax.trees import take

_START = "start."  # The prefix of the frozen copy of what trains.
_LOGGED_COMPLETIONS = 4
_GROUPS_SKIPPED_TOGETHER = 4
_HARDLY_ANY_SIGNAL = 0.99  # Of the groups.


def reference_weights(frozen: Parameters) -> Weights:
    """The model as it was before the first update, when any adapters did nothing."""
    return Weights({name.removeprefix(_START): frozen[name] for name in frozen if name.startswith(_START)}, frozen)


class GrpoBatch(ReplyBatch):
    """The replies are the model's own completions."""

    rewards_BGK: jax.Array
    solved_BG: jax.Array
    cut_off_BG: jax.Array
    grids_BN: jax.Array
    rows_B: jax.Array
    sampled_BGT: jax.Array | None  # Their log-probabilities when drawn, where a batch serves several updates.

    @property
    def no_signal_B(self) -> jax.Array:
        rewards = self.rewards_BGK.sum(-1)
        return rewards.min(-1) == rewards.max(-1)


class GrpoObjective(ReplyObjective[GrpoBatch]):
    config: GrpoConfig
    shown = ("reward", "accuracy")  # The advantages of a group sum to 0, and so, nearly, does the loss.

    def __init__(self, policy: Policy, files: TrainingSet | None, provenance: Json) -> None:
        super().__init__(policy, files, provenance)
        settings, self._rewards = self.config.grpo, Rewards(policy, self.stream, self.config.grpo)
        self.updates_per_batch, self.can_fail = settings.updates, settings.has_own_reward
        self.metric_names = (
            *("accuracy", "reward", *(f"reward/{part}" for part in self._rewards.parts)),
            *("completion_tokens", "cut_off", "kl", "no_signal", *["clipped"] * (settings.updates > 1)),
        )
        # Without the KL term, a group without a signal has no gradient, so microbatches of those need no model.
        self._skips = not settings.beta
        self.max_rows_on_cpu = _GROUPS_SKIPPED_TOGETHER if self._skips else None
        width = policy.reply_width(policy.problems(self.stream.board))
        self._sampler = Sampler(width, policy.vocabulary.stops, settings.temperature, settings.group_size)

    def needs(self, frozen_name: str) -> bool:
        return bool(self.config.grpo.beta) or not frozen_name.startswith(_START)

    def draw(self, inputs: BatchInputs) -> GrpoBatch:
        problems = self.problems(inputs)
        prompts, model = self.policy.prompts(self.stream.board, problems.grid), self.policy.bind(inputs.weights)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(inputs.step_key, inputs.rows)
        context = model.prefill(prompts)
        completions, sampled = self._sampler(model, context, keys), None
        if self.updates_per_batch > 1:
            parts = jax.tree.map(
                lambda x: x.reshape(self.config.microbatches, -1, *x.shape[1:]), (context, completions)
            )
            sampled = jax.lax.map(lambda part: model.log_probabilities(*part)[0], parts).reshape(completions.shape)
        cut_off = ~self._sampler.is_stop(completions).any(-1)
        marks = self._rewards(problems, completions)
        batch = GrpoBatch(prompts, completions, *marks, cut_off, problems.grid, inputs.rows, sampled)
        return take(batch, jnp.argsort(batch.no_signal_B)) if self._skips else batch

    def losses(self, batch: GrpoBatch) -> tuple[jax.Array, Sequence[Callable[[Weights, GrpoBatch, jax.Array], Loss]]]:
        index, losses = super().losses(batch)
        if not self._skips:
            return index, losses
        return jnp.where(batch.no_signal_B.all(), 0, index + 1), [self._loss_without_signal, *losses]

    def loss(self, weights: Weights, batch: GrpoBatch, row_keys: jax.Array) -> Loss:
        def under(weights: Weights) -> jax.Array:
            model = self.policy.bind(weights)
            return model.log_probabilities(model.prefill(batch.prompts_BP), batch.replies_BGT)[0]

        logs = LogProbabilities(
            own=under(weights),
            sampled=None if batch.sampled_BGT is None else batch.sampled_BGT[..., : batch.replies_BGT.shape[-1]],
            reference=under(reference_weights(weights.frozen)) if self.config.grpo.beta else None,
        )
        return self._loss(logs, batch)

    def _loss_without_signal(self, weights: Weights, batch: GrpoBatch, row_keys: jax.Array) -> Loss:
        return self._loss(LogProbabilities(jnp.zeros(batch.replies_BGT.shape)), batch)

    def _loss(self, logs: LogProbabilities, batch: GrpoBatch) -> Loss:
        settings, counted, rewards = self.config.grpo, batch.replies_BGT != PAD_ID, batch.rewards_BGK.sum(-1)
        loss = grpo_loss(logs, counted, rewards, settings)
        values = {
            "accuracy": batch.solved_BG,
            "reward": rewards,
            **{f"reward/{part}": batch.rewards_BGK[..., k] for k, part in enumerate(self._rewards.parts)},
            "completion_tokens": counted.sum(-1),
            "cut_off": batch.cut_off_BG,
            "kl": loss.kl_BG if settings.beta else jnp.zeros(0),
            "no_signal": batch.no_signal_B,
        }
        metrics = {name: (x.sum(), jnp.int32(x.size)) for name, x in values.items()}
        return Loss(loss.total, loss.weight, metrics | {"clipped": (loss.clipped, counted.sum())})

    def blank_sample(self) -> Tree:
        (rows, columns), count = self.stream.board, min(_LOGGED_COMPLETIONS, self._sampler.samples)
        grid, completions = (
            jnp.zeros(rows * (3 * columns + 1) - 1, jnp.int32),
            jnp.zeros((count, self._sampler.length), jnp.int32),
        )
        return grid, completions, jnp.zeros(count), jnp.zeros(count, jnp.int32)

    def sample(self, batch: GrpoBatch) -> Tree:
        group = batch.replies_BGT, batch.rewards_BGK.sum(-1), batch.solved_BG.astype(jnp.int32)
        first = batch.rows_B.argmin()
        return batch.grids_BN[first], *take(group, (first, slice(_LOGGED_COMPLETIONS)))

    def describe(self, sample: Tree) -> list[Json]:
        grid, *group = (array.tolist() for array in sample)
        prompt, text = self.stream.maze_tokens.text(grid), self.policy.vocabulary.completion
        return [
            {"Prompt": prompt, "completion": text(tokens), "reward": reward, "solved": bool(solved)}
            for tokens, reward, solved in zip(*group, strict=True)
        ]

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

    def failure(self) -> str | None:
        return self._rewards.own.failure if self._rewards.own else None


@dataclasses.dataclass(frozen=True, eq=False)
class GrpoTask(AlphaMazeTask):
    def init(self, key: jax.Array) -> Weights:
        trainable, frozen = jax.device_get(super().init(key))
        return Weights(trainable, frozen | {_START + name: array for name, array in trainable.items()})

    def stored_start(self, frozen: Parameters) -> Weights:
        return reference_weights(frozen)

    def objective(self) -> GrpoObjective:
        return GrpoObjective(self.policy, self.training_set, self.check_data())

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
        now, before = (np.array([answer.verdict for answer in own]) == Verdict.SOLVED for own in (answers, first))
        scores = super().final_scores(bench, weights, tables, answers, samples)
        return scores.replace(
            start=super().final_scores(bench, start, tables, first, samples),
            gain=paired_difference(now, before, layouts_of(answers)),
        )
