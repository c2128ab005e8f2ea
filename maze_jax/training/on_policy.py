"""The step of PPO and GRPO, whose batches the model itself produces at some cost, and which may so be used again."""

import jax

from maze_jax.aliases import Tree
from maze_jax.config.schema import Config
from maze_jax.nn.spec import Parameters
from maze_jax.training.objective import Objective, Weights
from maze_jax.training.step import Learner, State


class OnPolicyLearner(Learner):
    """Makes several updates on each batch. Together they are one step, at one learning rate."""

    def __init__(self, config: Config, objective: Objective, frozen: Parameters, updates_per_step: int) -> None:
        super().__init__(config, objective, frozen, updates_per_step)
        self._updates = updates_per_step

    def train_step(
        self, state: State, frozen: Parameters, batch: Tree, row_keys: jax.Array
    ) -> tuple[State, jax.Array, Tree]:
        def update(state: State, _: None) -> tuple[State, jax.Array]:
            gradients, sums = self.compute_gradients(Weights(state.trainable, frozen), batch, row_keys)
            return self.apply_gradients(state, gradients, sums)

        if self._updates == 1:
            state, metrics = update(state, None)
        else:
            state, metrics_of_each = jax.lax.scan(update, state, length=self._updates)
            metrics = metrics_of_each.sum(0)
        return state._replace(step=state.step + 1), metrics, ()
