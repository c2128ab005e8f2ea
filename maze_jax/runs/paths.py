"""Taking the paths of its author's machine out of a run's description."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from maze_jax.aliases import Json, Tree
from maze_jax.config.families import POOL_PREFIX, STAGE_PREFIX, Family
from maze_jax.config.fields import flatten
from maze_jax.errors import InputError

# A path stands alone, in a sentence, or in the name of a family, as in `files:PATH-8step`.
_BEFORE = r"(?<![^\s:=])"
_AFTER = r"(?=$|[\s,:]|-[0-9]+step)"
_ABSOLUTE = re.compile(rf"{_BEFORE}~?/\w|://")


def without_paths(description: Json) -> Json:
    """Returns the description with the data's paths cut to their last part, wherever they occur in it.

    The digests stay, so a file of that name in the reader's folder is used only if it has the same records.

    Raises:
        InputError: another value is a path, and the model may need it.
    """
    names = _short_names(description)
    if names:
        longest_first = sorted(names, key=len, reverse=True)
        pattern = re.compile(f"{_BEFORE}(?:{'|'.join(map(re.escape, longest_first))}){_AFTER}")
        description = _replaced(description, pattern, names)
    for key, text in _texts(description):
        if _ABSOLUTE.search(text):
            raise InputError(f"{key} holds a path, {text!r:.200}, and an exported model must stand alone")
    return description


def _short_names(description: Json) -> dict[str, str]:
    names: dict[str, str] = {}
    for key, text in _texts(description["config"]):
        if key.endswith(("files", ".root")):
            names[text] = _last_part(text)
        elif key.endswith("families") and text.strip().startswith((POOL_PREFIX, STAGE_PREFIX)):
            path = Family.parse(text).path
            if path and path not in names:
                # Scores and digests are kept by family, so two families must not get one name.
                is_taken = _last_part(path) in names.values()
                names[path] = f"{len(names) + 1}-{_last_part(path)}" if is_taken else _last_part(path)
    for key, text in _texts(description["facts"]):
        if key.endswith("files"):
            names.setdefault(text, _last_part(text))
    return {path: name for path, name in names.items() if path and path != name}


def _last_part(path: str) -> str:
    return PurePosixPath(path).name or "."


def _texts(values: Json) -> Iterator[tuple[str, str]]:
    """Yields every string in the values, with its dotted key."""
    for key, value in flatten(values):
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str):
                yield key, item
            elif isinstance(item, dict | list | tuple):
                yield from _texts({key: item})


def _replaced(value: Tree, pattern: re.Pattern[str], names: dict[str, str]) -> Tree:
    if isinstance(value, dict):
        return {_replaced(key, pattern, names): _replaced(item, pattern, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(item, pattern, names) for item in value]
    return pattern.sub(lambda match: names[match[0]], value) if isinstance(value, str) else value
