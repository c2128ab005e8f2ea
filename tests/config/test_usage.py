"""Every key either changes what a run computes, or is named as having no effect."""

import dataclasses
import hashlib

import jax
import numpy as np
import pytest

from maze_jax.config.alphamaze import GrpoConfig
from maze_jax.config.fields import flatten
from maze_jax.config.models import built_in_keys
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.trees import take
from maze_jax.world.data.walks import Shape, blank_walks
from maze_jax.world.predictor import Predictor
from tests.support import config_for

SMALL = {"width": 8, "layers": 1, "heads": 1, "spatial_layers": 1, "temporal_layers": 0, "canvas": (5, 13)}
# For each key, another value than any case below gives it.
OTHER = {
    **{"width": 16, "layers": 2, "heads": 2, "mlp_factor": 1, "dropout": 0.5, "context_length": 30, "remat": True},
    **{"gate_init": 0.3, "state_tokens": 1, "latents_per_byte": 2, "gate_mode": "fixed", "gate_scale": 0.5},
    **{"head_weight": 0.3, "head_layers": 2, "canvas": (7, 13), "frame_width": 16, "spatial_layers": 2},
    **{"temporal_layers": 2, "history": 2, "memory": "shuffled", "slots": 3, "reach": 1, "jump_width": 2},
    **{"notes": True, "given_start": True, "init": "fan_in", "positions": "grid", "rotary": True, "unroll": 2},
    **{"column_step": 0.5, "locality": 1.0, "branch_scale": 0.3, "read_sharpness": 4.0},
}
CHOOSE_THE_MODEL = {"name", "readout", "match_params", "options"}
OF_THE_OBJECTIVE = {"table_weight"}  # tests/world/test_table_loss.py tries it.
CASES = {
    "byte": ("seq", {"name": "byte"}),
    "byte on a grid": ("seq", {"name": "byte", "rotary": True}),
    "aux": ("seq", {"name": "aux"}),
    "aux with a head and no gate": ("seq", {"name": "aux", "gate_mode": "open", "head_weight": 0.1}),
    "spatial": ("seq", {"name": "spatial"}),
    "full_text on slots": ("seq", {"name": "spatial", "readout": "full_text", "memory": "slots", "temporal_layers": 1}),
    "cellular": ("seq", {}),
    "cellular with bytes": ("seq", {"readout": "bytes"}),
    "cellular on traces": ("text", {}),
}
# A second case of a model tries only the keys that the first leaves without effect.
FIRST_CASE = {"byte on a grid": "byte", "aux with a head and no gate": "aux", "full_text on slots": "spatial"}
FIRST_CASE |= {"cellular with bytes": "cellular", "cellular on traces": "cellular with bytes"}


def config_of(case, changes=()):
    task, own = CASES[case]
    settings = {f"model.{key}": value for key, value in (SMALL | own | dict(changes)).items()}
    return config_for(task, {"data.families": "2x3-keys"}, settings)


def shapes_of(predictor):
    return {name: like.shape for name, like in predictor.spec.shapes.items()}


def program_of(predictor):
    """From the first weights to the loss."""

    def loss(key, walk):
        return predictor.spec.bind(predictor.spec.init(key), key).score(predictor.encode(walk), key)

    traced = jax.jit(loss).trace(jax.random.key(0), take(blank_walks(Shape(2, 3, 3), 1), 0))
    constants = b"".join(np.asarray(constant).tobytes() for constant in traced.jaxpr.consts)
    lines = [line for line in str(traced.jaxpr).splitlines() if " at 0x" not in line]
    return hashlib.sha256("".join(lines).encode() + constants).hexdigest()


def test_no_key_of_the_models_is_forgotten():
    assert built_in_keys() == OTHER.keys() | CHOOSE_THE_MODEL | OF_THE_OBJECTIVE


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_key_changes_the_model_unless_it_is_named(case):
    def unused_in(case):
        return {key for key in OTHER if f"model.{key}" in config_of(case).unused_keys()}

    def is_taken(key):
        try:
            return bool(config_of(case, {key: OTHER[key]}))
        except InputError as error:
            assert f"config.model.{key}" in str(error)

    plain, unused = Predictor(config_of(case)), unused_in(case)
    program = program_of(plain)
    assert program_of(Predictor(config_of(case, {key: OTHER[key] for key in filter(is_taken, unused)}))) == program
    for key in (unused_in(FIRST_CASE[case]) if case in FIRST_CASE else OTHER.keys()) - unused:
        changed = Predictor(config_of(case, {key: OTHER[key]}))
        assert shapes_of(changed) != shapes_of(plain) or program_of(changed) != program, key


FILES = {f"data.{split}_files": "a.jsonl" for split in ("train", "valid", "test")}
STREAM = "train_shards valid_shards device_megabytes depth reveal_map"


@pytest.mark.parametrize(
    ("task", "changes", "unused"),
    [
        ("seq", {}, STREAM),
        ("seq", {"data.families": "3x3-keys-2step"}, f"{STREAM} horizons"),
        ("per_step", {}, f"{STREAM} horizons policy"),
        ("text", {"data.size": 8, "data.context": "start"}, "train_shards valid_shards horizons"),
        ("seq", {"data.train_files": "a.jsonl"}, "train_shards valid_shards depth reveal_map size policy"),
        (
            "text",
            FILES,
            "train_shards valid_shards reveal_map size policy families horizons seed eval_families eval_size",
        ),
        ("alphamaze_sft", {}, "reset_chance model.lora_alpha"),
        ("alphamaze_sft", {"data.reply": "reset", "data.family": "4x4-dfs"}, "mazebench model.lora_alpha"),
        (
            "alphamaze_grpo",
            {"data.reply": "reset", "model.from_run": "a", "model.lora_rank": 2},
            "reset_chance model.width model.layers model.heads model.kv_heads model.mlp_factor model.tokens grpo.clip",
        ),
        (
            "alphamaze_grpo",
            FILES | {"grpo.updates": 2},
            "size max_moves reset_chance eval_size mazebench model.lora_alpha",
        ),
    ],
)
def test_which_other_keys_a_run_does_without(task, changes, unused):
    from_files = [split for split in ("train", "valid", "test") if f"data.{split}_files" in changes]
    named = config_for(task, changes).unused_keys(*[from_files] * bool(from_files and "alphamaze" not in task))
    ours = {key.removeprefix("data.") for key in named if key.startswith("data.") or "alphamaze" in task}
    assert ours == set(unused.split())


def test_no_other_key_is_forgotten():
    """A new key belongs in `unused_keys` and in a case above or, if every run that takes it uses it, here."""
    always = """task name seed steps batch_size microbatches precision steps_per_call log_every eval_every
        checkpoint_every select shard_weights
        data.compile_each_bucket paper_run optimizer.name optimizer.learning_rate optimizer.schedule
        optimizer.warmup_steps optimizer.weight_decay optimizer.clip_norm optimizer.b1 optimizer.b2 data.train_files
        data.valid_files data.test_files data.root data.holdout data.foreign data.length_groups data.context data.family
        data.reply data.spelling data.max_reply_tokens data.max_eval_tokens data.temperature model.pretrained
        model.from_run model.added_tokens model.lora_rank model.base_bits grpo.reward grpo.group_size grpo.temperature
        model.bare_prompt model.frozen_layers grpo.beta grpo.advantage_scale grpo.average_over grpo.updates"""
    sometimes = {
        *config_for("seq").unused_keys(),
        *config_for("text", FILES).unused_keys(("train", "valid", "test")),
        *config_for("alphamaze_grpo", {"model.from_run": "a", "data.family": "4x4-dfs"} | FILES).unused_keys(),
    }
    keys = {key for schema in (WorldConfig, GrpoConfig) for key, _ in flatten(dataclasses.asdict(schema()))}
    assert keys - {f"model.{key}" for key in (*OTHER, *CHOOSE_THE_MODEL)} - sometimes == set(always.split())
