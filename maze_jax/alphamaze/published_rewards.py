"""The published rewards of GRPO, which read a completion's text and never look at a wall."""

import re
from collections.abc import Callable
from typing import NamedTuple

from maze_jax.alphamaze.text.parse import answer_of, moves_in
from maze_jax.alphamaze.text.strings import THINK, THOUGHT, token
from maze_jax.env.cells import ACTION_WORDS


class Attempt(NamedTuple):
    """A completion, and the direct reply that it should end in."""

    completion: str
    solution: str
    spelling: str = "bars"

    @property
    def answer(self) -> str:
        return answer_of(self.completion)

    @property
    def move_tokens(self) -> list[str]:
        return [token(word, self.spelling) for word in ACTION_WORDS]

    def correct(self) -> bool:
        return self.answer == self.solution

    def correct_moves(self) -> int:
        return len(moves_in(self.solution)) if self.correct() else 0

    def valid(self) -> bool:
        any_move = "|".join(map(re.escape, self.move_tokens))
        return bool(re.fullmatch(f"(?:{any_move})+", "".join(self.answer.split())))

    def valid_by_words(self) -> bool:
        """Checks as the authors' first code did: an empty answer passes, and several moves without spaces do not."""
        return all(word in self.move_tokens for word in self.answer.split())

    def strict_format(self) -> bool:
        _, thought, rest = self.completion.removeprefix(THINK).partition(THOUGHT)
        return self.completion.startswith(THINK) and bool(thought) and rest.endswith("\n")

    def soft_format(self) -> bool:
        return self.completion.startswith("<think>") and "</think>" in self.completion

    def strict_format_in_one_line(self) -> bool:
        return bool(re.fullmatch(f"{THINK}.*{THOUGHT}.*\n", self.completion))

    def soft_format_in_one_line(self) -> bool:
        return bool(re.match("<think>.*</think>", self.completion))

    def tags(self) -> int:
        return (self.completion.count(THINK) == 1) + (self.completion.count("\n</think>\n") == 1)


_BLOG: dict[str, tuple[float, Callable[[Attempt], int]]] = {
    "correct": (2.0, Attempt.correct),
    "valid": (0.5, Attempt.valid),
    "strict_format": (0.5, Attempt.strict_format),
    "soft_format": (0.5, Attempt.soft_format),
    "tags": (0.125, Attempt.tags),
}
_PAPER = {"correct": (0.2, Attempt.correct_moves), "valid": _BLOG["valid"], "tags": _BLOG["tags"]}

# For each preset, each part's value and how many times an attempt earns it.
PUBLISHED_REWARDS = {
    "blog": _BLOG,
    "blog_as_coded": _BLOG
    | {
        "valid": (0.5, Attempt.valid_by_words),
        "strict_format": (0.5, Attempt.strict_format_in_one_line),
        "soft_format": (0.5, Attempt.soft_format_in_one_line),
    },
    "paper": _PAPER,
    "final_code": _PAPER | {"valid": (1.0, Attempt.valid)},
}


def published_reward(preset: str, attempt: Attempt) -> list[float]:
    """Returns the parts of the reward, in the preset's order."""
    return [value * earned(attempt) for value, earned in PUBLISHED_REWARDS[preset].values()]
