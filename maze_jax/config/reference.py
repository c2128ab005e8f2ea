"""The reference implementation's settings under our keys: its checkpoints' and its TOML experiment files'."""

import dataclasses
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maze_jax.aliases import Json
from maze_jax.config.families import MAX_ACTIONS
from maze_jax.config.fields import convert, flatten
from maze_jax.errors import InputError
from maze_jax.io.opening import open_text
from maze_jax.io.reader import read

_MODEL_KEYS = {
    "context_length": "context_length",
    "d_model": "width",
    "n_heads": "heads",
    "n_layers": "layers",
    "mlp_multiplier": "mlp_factor",
    "dropout": "dropout",
    "state_tokens": "state_tokens",
    "aux_latents_per_token": "latents_per_byte",
    "aux_gate_mode": "gate_mode",
    "aux_scale": "gate_scale",
    "aux_gate_init": "gate_init",
    "aux_target_weight": "head_weight",
    "aux_target_decoder_layers": "head_layers",
    "visual_d_model": "frame_width",
    "visual_spatial_layers": "spatial_layers",
    "visual_temporal_layers": "temporal_layers",
    "temporal_history": "history",
    "pos_readout": "readout",
    "visual_gate_init": "gate_init",
}
_DERIVED = ("vocab_size", "pad_token_id", "canvas_height", "canvas_width")
_OF_TRAINING = {
    "seed": "seed",
    "batch_size": "batch_size",
    "learning_rate": "optimizer.learning_rate",
    "weight_decay": "optimizer.weight_decay",
    "grad_clip": "optimizer.clip_norm",
}
_OF_DATA = {"depth": "data.depth", "initial_context": "data.context"} | {
    f"{theirs}_{kind}": f"data.{ours}_files"
    for theirs, ours in (("train", "train"), ("validation", "valid"), ("test", "valid"))  # It has no third split.
    for kind in ("files", "datasets")
}
_EPOCHS = {"epochs": 50, "evaluate_every": 5}
_NOT_HONOURED = {
    "output": "a run is a folder, named by --workdir",
    "overwrite": "a run is never replaced",
    "device": "JAX chooses the devices; set JAX_PLATFORMS",
    "validation_greedy_error_log": "use `eval --errors`",
}
_FAMILY = re.compile(r"[0-9]+x[0-9]+-(?:keys|rivers)")
_RATIONAL_DATA = re.compile(r"[0-9]+x[0-9]+-[a-z]+-rational-")


def model_settings(settings: Mapping[str, object]) -> dict[str, object]:
    """The `model` group of a config."""
    if unknown := [name for name in settings if name not in _MODEL_KEYS and name not in _DERIVED]:
        raise InputError(f"its model has settings that none of the paper's models has: {', '.join(unknown)}")
    model = {ours: settings[theirs] for theirs, ours in _MODEL_KEYS.items() if theirs in settings}
    if model.get("history") == 1:  # The reference then slices its frames from -0 on, and so keeps them all.
        model["history"] = MAX_ACTIONS + 1
    if any(re.match("canvas|visual|temporal|pos_", name) for name in settings):
        canvas = settings.get("canvas_height", 9), settings.get("canvas_width", 17)
        return {"name": "spatial", "canvas": canvas, "readout": "full_text", "frame_width": 128} | model
    return {"name": "aux" if any(name.startswith("aux_") for name in settings) else "byte"} | model


@dataclasses.dataclass(frozen=True)
class Experiment:
    """An experiment file, with its keys by section."""

    path: Path
    sections: dict[str, Json]

    @classmethod
    def read(cls, path: Path) -> "Experiment":
        with open_text(str(path)) as text:
            try:
                sections = tomllib.loads(text.read())
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"it is not valid TOML: {error}") from None
        _check_supported(path, sections)
        known: dict[str, Mapping[str, object]] = {
            "data": _OF_DATA,
            "training": _OF_TRAINING | _EPOCHS | _NOT_HONOURED,
            "run": _NOT_HONOURED,
        }
        for name, section in sections.items():
            if name not in (*known, "model", "visual") or not isinstance(section, dict):
                raise InputError(
                    f"{name} is not a section of the reference's: [data], [model], [visual], [training], [run]"
                )
            if unknown := [key for key in section if key not in known.get(name, section)]:
                raise InputError(f"[{name}] {unknown[0]} is not a key of the reference's")
        return cls(path, defaultdict(dict, sections))

    def ignored_keys(self) -> dict[str, str]:
        keys = ((name, key) for name in ("training", "run") for key in self.sections[name])
        return {f"{name}.{key}": _NOT_HONOURED[key] for name, key in keys if key in _NOT_HONOURED}

    def settings(self, overrides: Mapping[str, object]) -> dict[str, object]:
        """Dotted keys. Epochs become steps, for the training files and the batch that the overrides leave."""
        own = self._model() | self._data() | {"optimizer.learning_rate": 3e-4, "select": "last"}
        own |= {
            ours: self.sections["training"][key]
            for key, ours in _OF_TRAINING.items()
            if key in self.sections["training"]
        }

        def final(key: str, kind: object, default: object = None) -> Any:
            return convert(f"config.{key}", kind, overrides.get(key, own.get(key, default)), 1)

        train, valid = (final(f"data.{split}_files", tuple[str, ...]) for split in ("train", "valid"))
        if not train or not valid:
            raise InputError("[data] needs train_files and validation_files")
        is_trace = ["trace" in record for _, record in read(train, dict)]
        own |= _test_set(valid, is_trace[0])
        if is_trace[0]:
            own = {"model.context_length": 1024} | own
            if own["model.name"] == "spatial":  # The reference batches single steps there, and we whole traces.
                own["batch_size"] = max(
                    1, convert("[training] batch_size", int, own.get("batch_size", 32)) // final("data.depth", int, 8)
                )
                own["data.reveal_map"] = own.get("data.context") == "start"
        epoch = -(-len(is_trace) // final("batch_size", int, 32))
        steps, every = (
            epoch * convert(f"[training] {key}", int, self.sections["training"].get(key, default), 1)
            for key, default in _EPOCHS.items()
        )
        return own | {"steps": steps, "eval_every": every, "checkpoint_every": every, "log_every": epoch}

    def _model(self) -> dict[str, object]:
        settings = self.sections["model"] | self.sections["visual"]
        if (supervision := settings.pop("map_supervision", "none")) != "none":
            raise InputError(f"[visual] map_supervision is {supervision!r}, but our frames have no loss of their own")
        if fixed := next((key for key in ("vocab_size", "pad_token_id") if key in settings), None):
            raise InputError(f"[model] {fixed} cannot be set: the tokens are bytes")
        return {f"model.{key}": value for key, value in model_settings(settings).items()}

    def _data(self) -> dict[str, object]:
        data: dict[str, object] = {}
        for key, value in self.sections["data"].items():
            if (ours := _OF_DATA[key]) in data:
                raise InputError(f"[data] {key} gives files that another key has given")
            if ours.endswith("_files"):
                files = convert(f"[data] {key}", tuple[str, ...], value)
                value = [os.path.normpath(self.path.resolve().parent / Path(file).expanduser()) for file in files]
            data[ours] = str(value).lower() if key == "initial_context" else value
        return data


def _check_supported(path: Path, sections: Json) -> None:
    """The reference has two more kinds of experiment, which its scripts tell apart and its files hardly do."""
    values = dict(flatten(sections))
    if "memory" in sections or "model.base_model" in values:
        raise InputError(
            "this is one of the reference's llama-memory experiments, which we do not support as TOML files. "
            "configs/lm_memory.py:reference is our version of its design, for positions"
        )
    # A rational agent's file may have the keys of a plain byte model. Then only its folder or its data shows it.
    listed = (value for key, value in values.items() if key.startswith("data.") and isinstance(value, list))
    names = [Path(str(file)).name for files in listed for file in files]
    is_rational = "rational-agent" in path.resolve().parent.parts[-2:] or any(map(_RATIONAL_DATA.match, names))
    if is_rational or "training.predict_actions" in values:
        raise InputError(
            "this is one of the reference's rational-agent experiments, which we do not support: "
            "their models learn to predict a player's actions too, and ours only where actions lead"
        )


def _test_set(valid: tuple[str, ...], is_trace: bool) -> dict[str, object]:
    """The task and its test records: of the families that the validation files are named for, or else those files."""
    named = [_FAMILY.match(Path(file).name) for file in valid]
    horizons = [{str(record.get("input")).count("<ACT>") for _, record in read([file], dict)} for file in valid]
    task = "text" if is_trace else "per_step" if set.union(*horizons) == {1} else "seq"
    if not all(named) or (task == "seq" and any(0 in own for own in horizons)):
        return {"task": task, "data.test_files": valid}
    pairs = (
        (match[0], horizon) for match, own in zip(named, horizons, strict=True) if match for horizon in sorted(own)
    )
    return {
        "task": task,
        "data.eval_families": [family + f"-{horizon}step" * (task == "seq") for family, horizon in pairs],
    }
