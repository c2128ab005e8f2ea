"""The wordings of each kind of question, for training, validation and test. No two of the sets share one.

A model wrote the held-out sets without seeing the training set.
"""

import functools
import re
import tomllib
from importlib import resources

import numpy as np

from maze_jax.config.lm_memory import Kind

Wordings = dict[Kind, tuple[str, ...]]

_FEW = 8
_DRAWS = 24  # From each template.
_CHOICE = re.compile(r"\[([^][]*)]")
_OPENINGS = ("Hey, ", "OK, ", "So ", "Now, ", "Please, ", "Quick question: ", "Excuse me, ", "Sorry, ", "Hmm, ")
_CLOSINGS = (", please", " then", ", thanks")


@functools.cache
def wordings_of(split: str) -> Wordings:
    """Returns the contents of the file for `train`, `valid` or `test`."""
    listed: dict = tomllib.loads(resources.files(__name__).joinpath(f"{split}.toml").read_text("utf-8"))
    return {kind: tuple(wordings) for kind, wordings in listed.items()}


@functools.cache
def training_wordings(*, varied: bool) -> Wordings:
    """Returns eight wordings of each kind or, if `varied`, about a thousand."""
    templates = wordings_of("train")
    if not varied:
        return {kind: listed[:_FEW] for kind, listed in templates.items()}
    random = np.random.default_rng(0)
    held_out = {bare(each) for split in ("valid", "test") for listed in wordings_of(split).values() for each in listed}
    wordings = {}
    for kind, listed in templates.items():
        drawn = [_fill(template, random) for template in listed * _DRAWS]
        styled = [(wording, _restyle(wording, random)) for wording in drawn]
        wordings[kind] = tuple(new for old, new in styled if not {bare(old), bare(new)} & held_out)
    return wordings


def bare(wording: str) -> str:
    """Returns a wording without its case and punctuation, which do not make it another."""
    return " ".join(re.findall(r"\w+", wording.lower()))


def _fill(template: str, random: np.random.Generator) -> str:
    return _CHOICE.sub(lambda choice: random.choice(choice[1].split("|")), template)


def _restyle(wording: str, random: np.random.Generator) -> str:
    """Returns the wording as it is, or as somebody might type it."""
    has_opening, has_closing, is_lower_case, lacks_mark = random.random(4) < (0.15, 0.07, 0.2, 0.2)
    text = wording.rstrip(".?!:")
    mark = "" if lacks_mark else wording[len(text) :]
    if has_opening:
        text = random.choice(_OPENINGS) + (text if re.match(r"I\b", text) else text[0].lower() + text[1:])
    if has_closing:
        text += random.choice(_CLOSINGS)
    return str(text.lower() if is_lower_case else text) + mark
