"""An observation of the hidden game, in the game's words."""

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
        return "board: {}x{}\nstart: ({}, {})\nmax_steps: {}".format(*told.size, *told.start, told.budget)
    if told.event.kind == EventKind.GAME_OVER:
        return ""
    # The pack speaks only at the first visit, after which the player holds just what was in it.
    return event_text(int(told.action), int(told.event.kind), int(told.event.drift), int(told.grenades or 0))
