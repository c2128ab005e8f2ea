"""A model as a Hugging Face folder: small files that describe it, and weights as safetensors.

`transformers` loads weights only into PyTorch, so we read them ourselves, and choose them by its rules.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from etils import epath

from maze_jax.aliases import Json
from maze_jax.errors import InputError, optional_module
from maze_jax.io.storage import write_whole
from maze_jax.lm.architecture import Architecture

Files = Mapping[str, bytes]
CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
CHAT_TEMPLATE = "chat_template.jinja"
_NEEDED = (CONFIG, TOKENIZER, TOKENIZER_CONFIG)
_FILES = (*_NEEDED, GENERATION_CONFIG, SPECIAL_TOKENS, CHAT_TEMPLATE)
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SHARDS = "model-*-of-*.safetensors"
_EMBEDDING = "model.embed_tokens.weight"
_HEAD = "lm_head.weight"


def locate(name: str) -> Path:
    """Returns a model's folder. A name that is no folder is downloaded from the Hub, once."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if name.startswith(("/", ".", "~")):
        raise InputError("there is no such folder")
    architecture_in(_read(_download(name, CONFIG), [CONFIG]))  # A refusal must not wait for gigabytes of weights.
    folder = _download(name, *_FILES, _WEIGHTS, _INDEX)
    return _download(name, *_weight_files(folder))


def _download(name: str, *patterns: str) -> Path:
    hub = optional_module("huggingface_hub", "pretrained")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # The client has no one error for a name that it cannot fetch.
        cause = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise InputError(f"it is not a folder, and cannot be downloaded from Hugging Face: {cause}") from None


def read_files(folder: Path) -> dict[str, bytes]:
    """Returns the small files, with a config that says truly whether the head is tied to the embedding."""
    files = _read(folder, _NEEDED)
    _weight_files(folder)  # Refuses a folder without weights before a run begins.
    if architecture_in(files).tied:
        arrays = read_weights(folder, only=(_EMBEDDING, _HEAD))
        if len(arrays) == 2 and not np.array_equal(arrays[_EMBEDDING], arrays[_HEAD]):
            return with_settings(files, CONFIG, {"tie_word_embeddings": False})
    return files


def _read(folder: Path, needed: Collection[str]) -> dict[str, bytes]:
    files = {name: (folder / name).read_bytes() for name in _FILES if (folder / name).is_file()}
    for name in needed:
        if name not in files:
            raise InputError(f"it has no {name}")
    return files


def settings_in(files: Files, name: str) -> Json:
    """Returns the object in a JSON file, or an empty one if there is no such file."""
    try:
        return dict(json.loads(files.get(name, b"{}")))
    except (ValueError, TypeError) as error:
        raise InputError(f"its {name} is not a JSON object: {error}") from None


def with_settings(files: Files, name: str, changes: Json) -> dict[str, bytes]:
    """Returns the files with some keys of one JSON file changed."""
    return {**files, name: json.dumps(settings_in(files, name) | changes).encode()}


def architecture_in(files: Files) -> Architecture:
    return Architecture.from_json(settings_in(files, CONFIG))


def end_tokens_in(files: Files) -> list[int]:
    """Returns the tokens at which `transformers` stops generating."""
    settings = settings_in(files, GENERATION_CONFIG if GENERATION_CONFIG in files else CONFIG)
    ends = settings.get("eos_token_id")
    return [] if ends is None else np.ravel(ends).tolist()


def read_weights(folder: Path, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Returns the arrays by their names in `transformers`: all of them, or `only` those named."""
    arrays: dict[str, np.ndarray] = {}
    for file in _weight_files(folder):
        if not (folder / file).is_file():
            raise InputError(f"it has no {file}, which its {_INDEX} lists")
        try:
            with safetensors.safe_open(folder / file, "numpy") as stored:
                names = stored.keys()
                arrays |= {name: stored.get_tensor(name) for name in names if only is None or name in only}
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(f"its {file} is damaged, or a Git LFS pointer: {error}") from None
    return arrays


def _weight_files(folder: Path) -> list[str]:
    """Returns the single file of weights or, without it, the shards that the index lists."""
    if (folder / _WEIGHTS).is_file():
        return [_WEIGHTS]
    if not (folder / _INDEX).is_file():
        raise InputError(f"it has neither {_WEIGHTS} nor {_INDEX}")
    weight_map = settings_in({_INDEX: (folder / _INDEX).read_bytes()}, _INDEX).get("weight_map")
    shards = list(weight_map.values()) if isinstance(weight_map, dict) else []
    if not shards or not all(isinstance(shard, str) and Path(shard).name == shard for shard in shards):
        raise InputError(f"its {_INDEX} has no weight_map that names files of the same folder")
    return sorted(set(shards))


def write_folder(folder: epath.Path, files: Files, arrays: Mapping[str, np.ndarray], *, overwrite: bool) -> None:
    """Writes a model. `config.json` comes last, so an unfinished folder does not load."""
    foreign = sorted(set(files) - set(_FILES))
    if foreign:
        raise InputError(f"the run lists {foreign[0]!r} among its model's files, which are {', '.join(_FILES)}")
    # `transformers` would read what is left of an earlier model together with ours.
    patterns = (*_FILES, "added_tokens.json", _WEIGHTS, _INDEX, _SHARDS)
    earlier = [path for pattern in patterns for path in folder.glob(pattern)]
    if earlier and not overwrite:
        raise InputError(f"{earlier[0]} exists; add --overwrite to replace the model in {folder}")
    write_whole(folder / _WEIGHTS, safetensors.numpy.save(dict(arrays), {"format": "pt"}))
    for name in sorted(files, key=CONFIG.__eq__):
        write_whole(folder / name, files[name])
    for path in earlier:
        if path.name not in (*files, _WEIGHTS):
            path.unlink()
