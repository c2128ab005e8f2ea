"""An observation of the hidden game, in the game's words."""

from collections.abc import Iterable

import jax

from maze_jax.env.arguments import check_single, check_type
from maze_jax.env.hidden import NOTHING_YET, HiddenObservation
from maze_jax.env.rules import EventKind
from maze_jax.text.sentences import event_text


def tell(observation: HiddenObservation) -> str:
    """Returns what the player reads: at first the board, the start and the budget, and then each action's sentence.

    Args:
        observation: one observation of a `HiddenEnv`. After the win it is told as an empty text.
    """
    check_type("the observation", observation, HiddenObservation)
    check_single("the observation", observation.action, 0)
    told = jax.device_get(observation)
    if told.action == NOTHING_YET:
        return opening_text(told.size, told.start, int(told.budget))
    return step_text(int(told.action), int(told.event.kind), int(told.event.drift), int(told.grenades or 0))


def opening_text(size: Iterable[object], start: Iterable[object], budget: int) -> str:
    return "board: {}x{}\nstart: ({}, {})\nmax_steps: {}".format(*size, *start, budget)


def step_text(action: int, kind: int, drift: int, grenades: int) -> str:
    """Returns a step's sentence. The pack speaks only at the first visit, when the player holds just its grenades."""
    return "" if kind == EventKind.GAME_OVER else event_text(action, kind, drift, grenades)
