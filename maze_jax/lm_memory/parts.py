"""Where a run's two borrowed parts come from: the pretrained language model, and another run's world model."""

import dataclasses
import json
from typing import NamedTuple

from absl import logging

from maze_jax.config.lm_memory import BORROWED_MEMORY, LmMemoryConfig, borrowed_model
from maze_jax.config.models import ModelConfig
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError, about
from maze_jax.lm import hub, weights
from maze_jax.lm_memory.model import decoder_options
from maze_jax.lm_memory.prompts import Prompter
from maze_jax.nn.spec import Parameters
from maze_jax.runs.model_file import find_run
from maze_jax.training.stored import open_run


class BorrowedMemory(NamedTuple):
    """The world model of another run. `trained_on` is the `data` of that run's result."""

    model: ModelConfig
    trained_on: str | None

    @classmethod
    def among(cls, files: hub.Files) -> "BorrowedMemory | None":
        if BORROWED_MEMORY not in files:
            return None
        with about("the run's model_files"):
            stored = hub.settings_in(files, BORROWED_MEMORY)
            return cls(borrowed_model(files), stored.get("trained_on"))


def files_of(config: LmMemoryConfig) -> dict[str, bytes]:
    """Returns all that a run keeps beside its weights. The memory comes first, since a download may take long."""
    files = _memory_files(config.model.from_run) if config.model.has_memory and config.model.from_run else {}
    with about(_key(config)):
        files |= hub.read_files(hub.locate(config.model.pretrained))
        Prompter(files)
    return files


def language_weights(config: LmMemoryConfig, files: hub.Files) -> Parameters:
    with about(_key(config)):
        plain = weights.from_transformers(
            hub.read_weights(hub.locate(config.model.pretrained)), hub.architecture_in(files)
        )
    return weights.adapt(plain, decoder_options(config), config.seed)


def memory_weights(config: LmMemoryConfig) -> Parameters:
    with about("config.model.from_run"):
        run = open_run(config.model.from_run)
    if not find_run(config.model.from_run).current_result():
        logging.warning("%s is unfinished: the memory is that of its step %d.", config.model.from_run, run.step)
    return run.weights.trainable


def _memory_files(workdir: str) -> dict[str, bytes]:
    folder = find_run(workdir)
    with about("config.model.from_run"):
        if not folder.exists():
            raise InputError(
                f"{folder.path} holds no run. `maze-jax --config=configs/seq.py` trains one into runs/seq; "
                "or name another, such as builtin:cellular, or give --config.model.from_run= to train a new memory"
            )
        earlier = folder.config()
        if not isinstance(earlier, WorldConfig) or earlier.is_text:
            raise InputError(
                f"{folder.path} is a run of the {earlier.task} task; the memory must have learned positions"
            )
        if earlier.data.foreign:
            raise InputError(f"{folder.path} learned another simulator's rules (data.foreign)")
        folder.read().check_code()
    stored = {"model": dataclasses.asdict(earlier.model), "trained_on": folder.provenance().get("data")}
    return {BORROWED_MEMORY: json.dumps(stored).encode()}


def _key(config: LmMemoryConfig) -> str:
    return f"config.model.pretrained ({config.model.pretrained})"
