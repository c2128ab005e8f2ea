"""Which keys have no effect on a run, and why. tests/config/test_usage.py holds this to the models' programs."""

import dataclasses
from collections.abc import Collection, Iterator

from maze_jax.config.alphamaze import MAZEBENCH_BOARD, AlphaMazeConfig, GrpoConfig
from maze_jax.config.families import Family
from maze_jax.config.schema import Config
from maze_jax.config.world import BUILT_IN_MODELS, ModelConfig, WorldConfig

_Rule = tuple[str, bool, str]  # Keys, whether they have no effect, and the reason.

_EVERY_MODEL = "name width match_params layers heads mlp_factor dropout readout"
_TRANSFORMER = f"{_EVERY_MODEL} context_length init positions rotary"
_KEYS_OF_MODEL = {
    "byte": f"{_TRANSFORMER} state_tokens",
    "aux": f"{_TRANSFORMER} state_tokens latents_per_byte gate_mode gate_scale gate_init head_weight head_layers",
    "spatial": f"{_TRANSFORMER} canvas frame_width spatial_layers temporal_layers history memory slots gate_init "
    "remat unroll",
    "cellular": f"{_EVERY_MODEL} reach jump_width notes given_start head_weight remat",
}


def unused_keys(config: Config, from_files: Collection[str] = ()) -> dict[str, str]:
    """`from_files` names the splits that are not generated. Of a user's own model, this knows nothing."""
    groups: dict[str, Iterator[_Rule]] = {}
    if isinstance(config, WorldConfig):
        groups = {"model": _world_model(config), "data": _world_data(config, from_files)}
    elif isinstance(config, AlphaMazeConfig):
        groups = {"model": _language_model(config), "data": _puzzle_data(config)}
    unused: dict[str, str] = {}
    for group, rules in groups.items():
        for names, applies, reason in rules:
            unused = {f"{group}.{name}": reason for name in names.split() if applies} | unused
    return unused


def _world_model(config: WorldConfig) -> Iterator[_Rule]:
    model, name = config.model, config.model.name
    yield "width", model.match_params > 0, "config.model.match_params chooses the width"
    if name not in BUILT_IN_MODELS:
        return
    foreign = {field.name for field in dataclasses.fields(ModelConfig)} - set(_KEYS_OF_MODEL[name].split())
    yield " ".join(foreign), True, f"the {name} model does not use it"
    if name == "aux":
        yield "gate_init", model.gate_mode != "learned", f"config.model.gate_mode is {model.gate_mode}"
        yield "gate_scale", model.gate_mode in ("open", "off"), f"config.model.gate_mode is {model.gate_mode}"
        yield "head_layers", not model.head_weight, "config.model.head_weight is 0"
        yield "latents_per_byte", model.gate_mode == "off" and not model.head_weight, "nothing reads the latents"
    elif name == "spatial":
        yield "gate_init", config.readout != "full_text", "the visual_only readout has no gate"
        yield "history", not model.temporal_layers, "config.model.temporal_layers is 0"
        yield "slots", model.memory != "slots", f"config.model.memory is {model.memory}"
        yield "unroll", model.remat, "config.model.remat is set"
    elif name == "cellular":
        yield "heads dropout head_weight", config.readout == "pointer", "cellular uses it only with the bytes readout"
        yield "notes", not config.is_text, "cellular keeps notes only on traces"
        yield "head_weight", config.is_text, "the training-only head is for the position tasks"


def _world_data(config: WorldConfig, from_files: Collection[str]) -> Iterator[_Rule]:
    data, trains_on_files = config.data, "train" in from_files
    scores_on_files = "valid" in from_files and "test" in from_files
    generated = (() if trains_on_files else data.families) + (
        () if scores_on_files else data.eval_families or data.families
    )
    yield "size policy", trains_on_files, "the run trains on files"
    yield "eval_families eval_size", scores_on_files, "the validation and test records come from files"
    yield "families horizons seed", not generated, "all records come from files"
    yield "families", trains_on_files and bool(data.eval_families), "the run trains on files"
    yield "horizons", config.task != "seq", "only the seq task takes horizons"
    yield "horizons", all(Family.parse(name).horizon for name in generated), "each family names its own horizon"
    yield "policy", config.task == "per_step", "a per_step record has one random action"
    yield "train_shards valid_shards", not data.root, "config.data.root is not set"
    yield "valid_shards", bool(data.valid_files) or data.holdout, "the validation records come from other files"
    yield "device_megabytes", not (trains_on_files or data.size), "the stream is made on the device"
    yield "depth", not config.is_text, "only traces have a depth"
    yield "reveal_map", data.context == "map", "config.data.context gives the map anyway"
    yield "reveal_map", config.model.name == "byte", "the byte model has no frame"


def _language_model(config: AlphaMazeConfig) -> Iterator[_Rule]:
    model = config.model
    yield "width layers heads kv_heads mlp_factor", model.name != "decoder", f"the model's size is that of {model.name}"
    yield "lora_alpha", not model.lora_rank, "config.model.lora_rank is 0"


def _puzzle_data(config: AlphaMazeConfig) -> Iterator[_Rule]:
    yield "reset_chance", isinstance(config, GrpoConfig), "in GRPO the model writes its own replies"
    yield "reset_chance", config.data.reply != "reset", f"config.data.reply is {config.data.reply}"
    yield "mazebench", config.board != MAZEBENCH_BOARD, "MazeBench's shares are for 5x5 mazes"
