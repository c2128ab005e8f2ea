"""The folder and the config with which a command trains. A run keeps its settings, though its preset may change."""

import contextlib

from absl import logging

from maze_jax.config.loading import ConfigFile, Overrides, Spec, read_config
from maze_jax.config.resuming import differences, keys_added_since, without_newer_options
from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.experiments.plan import default_workdir
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.state import RunState
from maze_jax.training.task import make_task


def workdir_to_train(file: ConfigFile, overrides: Overrides) -> str:
    """Returns the default folder or, if the same command began a run under a former preset, that run's folder.

    The two differ where an override has the value of one version of the preset.
    """
    for former in file.former_versions():
        with contextlib.suppress(InputError):  # There is no such run, or the overrides do not suit this version.
            workdir = default_workdir(former, overrides)
            if _holds_run_of(RunFolder(workdir).read(), former, overrides):
                return workdir
    return default_workdir(file, overrides)


def config_to_train(spec: Spec, overrides: Overrides, state: RunState) -> Config:
    """Returns the resolved config, from the version of the preset that is nearest to the run in the folder."""
    file = read_config(spec)
    if not state.holds_work or state.config.task != file.load_any_version(overrides).task:
        return make_task(file.load(overrides)).resolved_config()
    formers = []
    for former in file.former_versions():
        with contextlib.suppress(InputError):
            formers.append(_continued(former, overrides, state))
    try:
        versions = [_continued(file, overrides, state), *formers]
    except InputError:  # The overrides may suit only the version that the run began under.
        if all(differences(state.config, former) for former in formers):
            raise
        versions = formers
    nearest = min(versions, key=lambda version: _distance(state.config, version))
    if any(nearest is former for former in formers) and not differences(state.config, nearest):
        logging.warning("%s keeps the settings that it began with, though its preset has changed.", state.path)
    return nearest


def _holds_run_of(state: RunState, file: ConfigFile, overrides: Overrides) -> bool:
    return state.holds_work and _distance(state.config, _continued(file, overrides, state)) == (0, False)


def _continued(file: ConfigFile, overrides: Overrides, state: RunState) -> Config:
    """Returns the resolved config, without any key that the preset or the model has gained since the run began."""
    config = file.load(overrides)
    chosen = file.chosen_keys(overrides)
    added = keys_added_since(state.description["config"], config)
    defaults = {key: default for key, default in added.items() if key not in chosen}
    if defaults:
        config = file.load(defaults | {"steps": state.config.steps} | dict(overrides))
    return without_newer_options(make_task(config).resolved_config(), config, state.config)


def _distance(stored: Config, wanted: Config) -> tuple[int, bool]:
    # More steps are no obstacle to resuming, but they would stretch the schedule.
    return len(differences(stored, wanted)), stored.steps != wanted.steps
