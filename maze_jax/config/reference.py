"""The reference implementation's settings under our keys: its checkpoints' and its TOML experiment files'."""

import dataclasses
import math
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
    """Returns the `model` group of a config, from the settings of one of the reference's models."""
    unknown = [name for name in settings if name not in _MODEL_KEYS and name not in _DERIVED]
    if unknown:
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
            unknown = [key for key in section if key not in known.get(name, section)]
            if unknown:
                raise InputError(f"[{name}] {unknown[0]} is not a key of the reference's")
        return cls(path, defaultdict(dict, sections))

    def ignored_keys(self) -> dict[str, str]:
        keys = ((name, key) for name in ("training", "run") for key in self.sections[name])
        return {f"{name}.{key}": _NOT_HONOURED[key] for name, key in keys if key in _NOT_HONOURED}

    def settings(self, overrides: Mapping[str, object]) -> dict[str, object]:
        """Returns our dotted keys. Epochs become steps, for the training files and the batch size after overrides."""
        training = self.sections["training"]
        settings = self._model() | self._data() | {"optimizer.learning_rate": 3e-4, "select": "last"}
        settings |= {ours: training[theirs] for theirs, ours in _OF_TRAINING.items() if theirs in training}

        def overridden(key: str, kind: object, default: object = None) -> Any:
            return convert(f"config.{key}", kind, overrides.get(key, settings.get(key, default)), 1)

        train_files = overridden("data.train_files", tuple[str, ...])
        valid_files = overridden("data.valid_files", tuple[str, ...])
        if not train_files or not valid_files:
            raise InputError("[data] needs train_files and validation_files")
        is_trace = ["trace" in record for _, record in read(train_files, dict)]
        settings |= _test_set(valid_files, is_trace[0])
        if is_trace[0]:
            settings.setdefault("model.context_length", 1024)
            if settings["model.name"] == "spatial":  # The reference batches single steps there, and we whole traces.
                single_steps = convert("[training] batch_size", int, settings.get("batch_size", 32))
                settings["batch_size"] = max(1, single_steps // overridden("data.depth", int, 8))
                settings["data.reveal_map"] = settings.get("data.context") == "start"

        epoch = math.ceil(len(is_trace) / overridden("batch_size", int, 32))
        steps, interval = (
            epoch * convert(f"[training] {key}", int, training.get(key, default), 1) for key, default in _EPOCHS.items()
        )
        return settings | {"steps": steps, "eval_every": interval, "checkpoint_every": interval, "log_every": epoch}

    def _model(self) -> dict[str, object]:
        settings = self.sections["model"] | self.sections["visual"]
        supervision = settings.pop("map_supervision", "none")
        if supervision != "none":
            raise InputError(f"[visual] map_supervision is {supervision!r}, but our frames have no loss of their own")
        for key in ("vocab_size", "pad_token_id"):
            if key in settings:
                raise InputError(f"[model] {key} cannot be set: the tokens are bytes")
        return {f"model.{key}": value for key, value in model_settings(settings).items()}

    def _data(self) -> dict[str, object]:
        data: dict[str, object] = {}
        for key, value in self.sections["data"].items():
            ours = _OF_DATA[key]
            if ours in data:
                raise InputError(f"[data] {key} gives files that another key has given")
            if ours.endswith("_files"):
                files = convert(f"[data] {key}", tuple[str, ...], value)
                value = [os.path.normpath(self.path.resolve().parent / Path(file).expanduser()) for file in files]
            data[ours] = str(value).lower() if key == "initial_context" else value
        return data


def _check_supported(path: Path, sections: Json) -> None:
    """Refuses the reference's two other kinds of experiment, whose files look much like those that we support."""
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
    """Returns the task and its test records: the families that the validation files are named for, or those files."""
    matches = [_FAMILY.match(Path(file).name) for file in valid]
    horizons = [{str(record.get("input")).count("<ACT>") for _, record in read([file], dict)} for file in valid]
    all_horizons = set.union(*horizons)
    if is_trace:
        task = "text"
    elif all_horizons == {1}:
        task = "per_step"
    else:
        task = "seq"

    families = []
    for match, file_horizons in zip(matches, horizons, strict=True):
        if not match or (task == "seq" and 0 in all_horizons):
            return {"task": task, "data.test_files": valid}
        families += [f"{match[0]}-{horizon}step" if task == "seq" else match[0] for horizon in sorted(file_horizons)]
    return {"task": task, "data.eval_families": families}
