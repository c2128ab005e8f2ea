"""What a run starts from: nothing, a pretrained model, or another run."""

import dataclasses
import json
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
from absl import logging

from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.seen import without_record
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import END, MazeTokens
from maze_jax.alphamaze.text.tokenizer import (
    PretrainedVocabulary,
    leave_thinking_to_the_model,
    load_vocabulary,
    with_bare_prompt,
)
from maze_jax.alphamaze.text.vocabulary import MazeVocabulary
from maze_jax.config.alphamaze import AlphaMazeConfig, GrpoConfig
from maze_jax.errors import InputError, about
from maze_jax.lm import hub, weights
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import Options
from maze_jax.lm.hub import Files, architecture_in
from maze_jax.lm.tokenizer import add_tokens, check_vocabulary
from maze_jax.nn.spec import Parameters
from maze_jax.runs.model_file import find_run
from maze_jax.training.stored import open_run


class InitSource(NamedTuple):
    """The files of a Hugging Face folder, and a function from a key to the plain weights."""

    files: Files
    weights: Callable[[jax.Array], Parameters]


def init_source(config: AlphaMazeConfig) -> InitSource:
    if config.model.pretrained:
        return _pretrained(config)
    return _from_run(config) if config.model.from_run else _from_scratch(config)


def _from_scratch(config: AlphaMazeConfig) -> InitSource:
    model = config.model
    maze_tokens = MazeTokens(config.board, config.data.spelling)
    reads_replies = config.data.train_files and not isinstance(config, GrpoConfig)
    vocabulary = MazeVocabulary(
        maze_tokens, "maze_and_bytes" if reads_replies and model.tokens == "maze" else model.tokens
    )
    architecture = Architecture(
        vocabulary=vocabulary.size,
        width=model.width,
        mlp_width=model.mlp_factor * model.width,
        layers=model.layers,
        heads=model.heads,
        kv_heads=model.kv_heads or model.heads,
        head_width=model.width // model.heads,
    )
    settings = architecture.to_json() | {"bos_token_id": None, "eos_token_id": END}
    files = vocabulary.files() | {hub.CONFIG: json.dumps(settings).encode()}
    return InitSource(files, jax.jit(weights.decoder_spec(architecture, Options()).init))


def _pretrained(config: AlphaMazeConfig) -> InitSource:
    key = f"config.model.pretrained ({config.model.pretrained})"
    new: list[int] = []
    with about(key):
        folder = hub.locate(config.model.pretrained)
        files = hub.read_files(folder)
        stored = architecture_in(files)
        vocabulary = load_vocabulary(files, config.data.spelling)
        if isinstance(vocabulary, PretrainedVocabulary):
            check_vocabulary(vocabulary.size, stored.vocabulary)
            if config.model.bare_prompt:
                files = with_bare_prompt(files, config.data.spelling)
            else:
                files = leave_thinking_to_the_model(files)
            if config.model.added_tokens:
                files, new = add_tokens(files, strings.added_tokens(config.board, config.data.spelling))
    grown = dataclasses.replace(stored, vocabulary=max(stored.vocabulary, max(new, default=0) + 1))
    settings = hub.settings_in(files, hub.CONFIG) | {"vocab_size": grown.vocabulary}
    settings = {name: "float32" if name.endswith("dtype") else value for name, value in settings.items()}

    def load(_: jax.Array) -> Parameters:
        with about(key):
            plain = weights.from_transformers(hub.read_weights(folder), stored)
        if not new:
            return plain
        words = None
        if config.model.frozen_layers:  # The embedding is then frozen too, so each row must mean something at once.
            words = list(map(PretrainedVocabulary(files, config.data.spelling).words_of, new))
        return weights.with_new_tokens(plain, new, min(new), config.seed, words)

    return InitSource(files | {hub.CONFIG: json.dumps(settings).encode()}, load)


def _from_run(config: AlphaMazeConfig) -> InitSource:
    folder = find_run(config.model.from_run)
    with about("config.model.from_run"):
        if not folder.exists():
            raise InputError(f"{folder.path} holds no run; train one with configs/alphamaze_sft.py first")
        earlier = folder.config()
        if not isinstance(earlier, AlphaMazeConfig):
            raise InputError(f"{folder.path} is a run of the {earlier.task} task, not of AlphaMaze")
        if earlier.data.spelling != config.data.spelling:
            raise InputError(f"that run has data.spelling={earlier.data.spelling}, which this one must keep")
        if config.task == "alphamaze_grpo" and earlier.data.reply != config.data.reply:
            raise InputError(f"that run has data.reply={earlier.data.reply}, which GRPO must keep")

    def load(_: jax.Array) -> Parameters:
        run = open_run(config.model.from_run)
        if not folder.current_result():
            logging.warning("%s is unfinished: this run starts from its step %d.", folder.path, run.step)
        return Policy(cast(AlphaMazeConfig, run.task.config), run.task.assets()).plain(run.weights)

    return InitSource(without_record(folder.read().assets), load)
