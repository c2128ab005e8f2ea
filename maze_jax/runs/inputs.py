"""The files that a stored run was made from, which no verb on that run may overwrite."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from maze_jax.aliases import Json
from maze_jax.config.families import POOL_PREFIX, Family
from maze_jax.config.fields import flatten
from maze_jax.config.schema import Config
from maze_jax.io.code import code_files
from maze_jax.io.finding import check_inputs
from maze_jax.io.guard import check_input, declared_outputs
from maze_jax.io.storage import is_remote


class RunInputs(NamedTuple):
    """Files, globs and folders of records and mazes; folders of pretrained models; and code, as `module:name`."""

    data: Sequence[str]
    models: Sequence[str]
    code: Sequence[str]

    @classmethod
    def of(cls, config: Config, provenance: Json, assets: Mapping[str, bytes], began_in: str) -> "RunInputs":
        """A relative name counts both from here, and from the folder that the run `began_in`."""
        values = dict(flatten(dataclasses.asdict(config)))
        data = []
        for key, value in [*values.items(), *flatten(provenance)]:
            if key.endswith(("files", ".root")):
                data += _texts(value)
            elif key.endswith("families"):
                pools = [Family.parse(text) for text in _texts(value) if text.strip().startswith(POOL_PREFIX)]
                data += [pool.source.removeprefix(POOL_PREFIX) for pool in pools]
        models = _texts(values.get("model.pretrained"))
        code = config.user_code(assets) + _texts(values.get("grpo.reward"))
        return cls(_from_both(data, began_in), _from_both(models, began_in), code)

    def check(self) -> None:
        """Refuses a declared output that is one of them."""
        if not declared_outputs():
            return
        check_inputs(self.data)
        for folder in self.models:
            for file in Path(folder).expanduser().glob("*"):
                check_input(file)
        for name in self.code:
            for file in code_files(name):
                check_input(file)


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if item and isinstance(item, str)]


def _from_both(names: Sequence[str], folder: str) -> list[str]:
    local = [name for name in names if not is_remote(name) and not name.startswith("~")]
    return list(dict.fromkeys([*names, *(str(Path(folder, name)) for name in local)]))
