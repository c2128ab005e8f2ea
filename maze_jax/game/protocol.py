"""One game under the published protocol: what the player is told, when it is cut off, and what it scores."""

import copy
import reprlib
import traceback

import msgspec

from maze_jax.aliases import Json
from maze_jax.game.players import GaveUp, InputEnded, Player
from maze_jax.game.session import Session

CUT_OFF = 5  # Budgets.
MAX_INVALID_IN_A_ROW = 20
_FULL_SCORE_SHARE = 0.7
_MAX_CAUSE_CHARACTERS = 500


class Attempt(msgspec.Struct, kw_only=True):
    """What a player did in one maze. `actions` are the valid ones, and a lost game has a `cause`."""

    actions: list[str] = []
    invalid_actions: int = 0
    won: bool = False
    cause: str | None = None


def rhae70(won: bool, steps: int, budget: int) -> float:
    """Returns one game's score, from 0 to 100."""
    if not won:
        return 0.0
    return 100 * min(1.0, (_FULL_SCORE_SHARE * budget / steps) ** 2)


def start_message(opening: Json) -> Json:
    """Returns the part of the game's opening that a player may see, which leaves out the budget."""
    message = {key: opening[key] for key in ("actions", "info", "inventory")}
    message["task_meta"] = {key: opening["task_meta"][key] for key in ("board", "start")}
    return copy.deepcopy(message)


def play_game(session: Session, player: Player, seed: int, attempt: Attempt) -> None:
    """Plays a new session to its end, and fills `attempt` in. If `InputEnded` is raised, it holds the game so far."""
    message = start_message(session.opening())
    is_first = True
    invalid_in_a_row = 0
    while len(attempt.actions) < CUT_OFF * session.budget:
        try:
            action = _begin(player, message, seed) if is_first else player.act(message)
        except InputEnded:
            raise
        except GaveUp:
            attempt.cause = "the player gave up"
            return
        # A player's own fault loses this game, and not the whole evaluation.
        except (Exception, SystemExit) as error:
            attempt.cause = f"the player raised {_describe(error)}"
            return
        is_first = False

        if isinstance(action, str) and action in session.actions:
            invalid_in_a_row = 0
            word = session.actions[session.actions.index(action)]  # A plain str, if the player's is an enum's member.
            attempt.actions.append(word)
            text = session.step(word)["text"]
            if session.won:
                attempt.won = True
                return
        else:
            invalid_in_a_row += 1
            attempt.invalid_actions += 1
            if invalid_in_a_row == MAX_INVALID_IN_A_ROW:
                attempt.cause = f"{invalid_in_a_row} invalid actions in a row, the last being {reprlib.repr(action)}"
                return
            text = f"That is not an action. The actions are: {', '.join(session.actions)}."
        message = {"text": text, "inventory": dict(session.inventory)}
    attempt.cause = f"cut off at {CUT_OFF} times the budget"


def _begin(player: Player, start: Json, seed: int) -> str:
    if hasattr(player, "reseed"):
        player.reseed(seed)
    return player.begin(start)


def _describe(error: BaseException) -> str:
    """Returns the exception, and the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = traceback.format_exception_only(error)[0].strip()
    return f"{text[:_MAX_CAUSE_CHARACTERS]} ({frame.filename}, line {frame.lineno})"
