"""What surrounds the loop: check the data and the folder, then start, resume or find the run finished."""

import contextlib
import dataclasses
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from absl import logging

from maze_jax.aliases import Json
from maze_jax.config.resuming import differences
from maze_jax.config.schema import Config
from maze_jax.devices import cluster, parallel
from maze_jax.errors import InputError
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.state import RunState, Stage, digest_of_split, digest_of_tests
from maze_jax.training.loop import OnLog, train_loop
from maze_jax.training.objective import Objective
from maze_jax.training.task import Task
from maze_jax.training.trainee import Trainee

_MAX_STEPS_PER_CALL = 2**20


class Outcome(NamedTuple):
    """The folder's state after training, and the keys that were set without effect."""

    state: RunState
    ignored: list[str]


def train(
    task: Task,
    folder: RunFolder,
    state: RunState,
    *,
    chosen: Sequence[str] = (),
    on_log: OnLog | None = None,
    profile: bool = False,
) -> Outcome:
    """Trains in a folder that the caller holds, and whose `state` it has read."""
    config = task.config
    state.check_config(config)
    if state.holds_work and state.assets:
        if set(config.user_code(state.assets)) - set(config.user_code({})):
            state.check_code()  # The folder names code that the user's config does not.
        task = dataclasses.replace(task, stored_assets=state.assets)
    objective, ignored = prepare(task, chosen)
    provenance = objective.provenance()
    _check_hosts_agree(config, provenance)
    state.check_data(provenance)

    stage = state.stage(config)
    _announce(stage, state, config)
    if stage != Stage.FINISHED:
        state = folder.begin(config, provenance, task.assets(), earlier=state)
    if stage in (Stage.FINISHED, Stage.EXTENSION_DROPPED):
        if profile:
            logging.warning("--profile has no effect on a run that has finished.")
        return Outcome(state, ignored)

    # An extension keeps the checkpoint of the earlier result, so that the run can return to it.
    finished_steps = [state.result["steps"]] if state.result else []
    with contextlib.closing(Checkpoints(folder.path, keeping=finished_steps)) as store:
        run = Trainee(task, objective, folder, store)
        is_finished = train_loop(run, on_log=on_log, profile=profile)
    state = dataclasses.replace(state, saved_steps=(run.step, *finished_steps))
    if not is_finished:
        return Outcome(state, ignored)

    result = run.result() | {"ignored": ignored}
    test_digest = digest_of_tests(provenance)
    if test_digest:
        result["test_digest"] = test_digest
    folder.finish(result)
    return Outcome(dataclasses.replace(state, result=result), ignored)


def prepare(task: Task, chosen: Sequence[str] = ()) -> tuple[Objective, list[str]]:
    """Reads and checks the task's data. Warns of the `chosen` keys that have no effect, and returns them too."""
    config = task.config
    parallel.check_batch(config.batch_size, config.microbatches)
    # This limit is not in the schema, where it would keep a stored run from opening.
    if config.steps_per_call > _MAX_STEPS_PER_CALL:
        raise InputError(
            f"config.steps_per_call is {config.steps_per_call:,}, but must be at most {_MAX_STEPS_PER_CALL:,}"
        )
    objective = task.objective()
    if not chosen:
        return objective, []
    unused = objective.unused_keys() or config.unused_keys()
    ignored = [key for key in chosen if key in unused]
    if cluster.is_leader():
        for key in ignored:
            logging.warning("config.%s has no effect: %s.", key, unused[key])
    return objective, ignored


def _check_hosts_agree(config: Config, provenance: Json) -> None:
    # Hosts may see the same files under other paths, so names do not count.
    digests = [digest_of_split(provenance, split) for split in ("valid", "test")]
    shared = dataclasses.replace(config, name=""), provenance | {"held_out": digests}
    checksum = zlib.crc32(repr(shared).encode()) >> 1  # It must fit a signed 32-bit number.
    if len(set(cluster.gather(checksum).ravel())) > 1:
        raise InputError("the hosts were given different configs or files")


def _announce(stage: Stage, state: RunState, config: Config) -> None:
    """Says what becomes of the run in the folder, where that may be a surprise."""
    if stage == Stage.LOST:
        raise InputError(
            f"{state.path} finished, but its checkpoint is gone, and with it the model. "
            "Its scores are in result.json. To train it again, choose another --workdir"
        )
    if not cluster.is_leader():
        return
    match stage:
        case Stage.UNSAVED if differences(state.config, config):
            logging.warning("Replacing the run in %s, which saved nothing.", state.path)
        case Stage.FINISHED:
            logging.warning("%s has finished already.", state.path)
        case Stage.EXTENSION_DROPPED:
            logging.warning(
                "%s was being extended to %d steps. Returning to its finished result at %d steps.",
                state.path,
                state.config.steps,
                config.steps,
            )
