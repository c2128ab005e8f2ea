"""A model as a Hugging Face folder: small files that describe it, and weights as safetensors."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from etils import epath

from maze_jax.aliases import Json
from maze_jax.errors import InputError, optional_module
from maze_jax.io.storage import write_whole
from maze_jax.lm.architecture import Architecture

Files = Mapping[str, bytes]
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
CONFIG, GENERATION_CONFIG, CHAT_TEMPLATE = "config.json", "generation_config.json", "chat_template.jinja"
_NEEDED = (CONFIG, TOKENIZER, TOKENIZER_CONFIG)
_FILES = (*_NEEDED, GENERATION_CONFIG, CHAT_TEMPLATE)
_WEIGHTS = "model*.safetensors"


def locate(name: str) -> Path:
    """A folder or else, downloaded once, a model on the Hub."""
    if (path := Path(name).expanduser()).is_dir():
        return path
    if name.startswith(("/", ".", "~")):
        raise InputError("there is no such folder")
    architecture_in(_read(_download(name, CONFIG), [CONFIG]))  # A refusal must not wait for gigabytes of weights.
    return _download(name, *_FILES, _WEIGHTS)


def _download(name: str, *patterns: str) -> Path:
    hub = optional_module("huggingface_hub", "pretrained")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # The client has no one error for a name that it cannot fetch.
        cause = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise InputError(f"it is not a folder, and cannot be downloaded from Hugging Face: {cause}") from None


def read_files(folder: Path) -> dict[str, bytes]:
    return _read(folder, (*_NEEDED, _WEIGHTS))


def _read(folder: Path, needed: Sequence[str]) -> dict[str, bytes]:
    if missing := next((name for name in needed if not any(folder.glob(name))), None):
        raise InputError(f"it has no {missing}")
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).is_file()}


def settings_in(files: Files, name: str) -> Json:
    try:
        return dict(json.loads(files.get(name, b"{}")))
    except (ValueError, TypeError) as error:
        raise InputError(f"its {name} is not a JSON object: {error}") from None


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob(_WEIGHTS)):
        try:
            arrays |= safetensors.numpy.load_file(path)
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(f"its {path.name} is damaged, or a Git LFS pointer: {error}") from None
    return arrays


def write_folder(folder: epath.Path, files: Files, arrays: Mapping[str, np.ndarray], *, overwrite: bool) -> None:
    """`config.json` comes last, so an unfinished folder does not load."""
    if foreign := sorted(set(files) - set(_FILES)):
        raise InputError(f"the run lists {foreign[0]!r} among its model's files, which are {', '.join(_FILES)}")
    earlier = [path for pattern in (*_FILES, _WEIGHTS + "*") for path in folder.glob(pattern)]
    if earlier and not overwrite:
        raise InputError(f"{earlier[0]} exists; add --overwrite to replace the model in {folder}")
    write_whole(folder / "model.safetensors", safetensors.numpy.save(dict(arrays), {"format": "pt"}))
    for name in sorted(files, key=CONFIG.__eq__):
        write_whole(folder / name, files[name])
    for path in earlier:
        if path.name not in (*files, "model.safetensors"):
            path.unlink()


def architecture_in(files: Files) -> Architecture:
    return Architecture.from_json(settings_in(files, CONFIG))


def decoding_as_here(files: Files, temperature: float) -> dict[str, bytes]:
    """Without a base model's own way of sampling, such as a repetition penalty, which would change its scores."""
    stored = settings_in(files, GENERATION_CONFIG if GENERATION_CONFIG in files else CONFIG)
    kept = {key: value for key, value in stored.items() if key.endswith("_token_id") or key == "max_new_tokens"}
    sampling = {"do_sample": True, "temperature": temperature, "top_k": 0} if temperature else {"do_sample": False}
    return {**files, GENERATION_CONFIG: json.dumps(kept | sampling).encode()}
