"""An event in the game's `formal` fields."""

from typing import NamedTuple

from maze_jax.aliases import Json
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.rules import Drift, EventKind


class _Outcome(NamedTuple):
    events: tuple[str, ...] = ()
    landed: str | None = None
    seen: str | None = None
    blocked: bool = False


_OUTCOMES = {
    EventKind.EMPTY: _Outcome(landed="empty"),
    EventKind.WALL: _Outcome(("blocked",), "blocked", blocked=True),
    EventKind.MONOLITH: _Outcome(("blocked",), "blocked", blocked=True),
    EventKind.KEY: _Outcome(("picked_key",), "key"),
    EventKind.CHEST_LOCKED: _Outcome(("treasure_locked",), "treasure"),
    EventKind.CHEST_OPENED: _Outcome(("opened_treasure",), "treasure"),
    EventKind.EXIT_KEY: _Outcome(("picked_exit_key",), "exit_key"),
    EventKind.NEEDS_TREASURE: _Outcome(("exit_blocked",), "exit"),
    EventKind.NEEDS_EXIT_KEY: _Outcome(("exit_blocked", "exit_key_missing"), "exit"),
    EventKind.WIN: _Outcome(("exited",), "exit"),
    EventKind.RIVER_SOURCE: _Outcome(landed="river_source"),
    EventKind.RIVER: _Outcome(landed="river_body"),
    EventKind.MOUTH: _Outcome(landed="river_mouth"),
    EventKind.PIT: _Outcome(("pit_fell",), "pit"),
    EventKind.BOAT: _Outcome(landed="boat"),
    EventKind.GRENADES: _Outcome(("picked_grenades",), "grenade_pack"),
    EventKind.NO_GRENADES: _Outcome(("no_grenades",), blocked=True),
    EventKind.BOMB_MONOLITH: _Outcome(("bomb_failed", "monolith"), blocked=True),
    EventKind.BOMB_NO_WALL: _Outcome(("bomb_no_wall",)),
    EventKind.BOMB_WALL: _Outcome(("bombed_wall",)),
    EventKind.NO_CHARGES: _Outcome(("no_flashlight_charges",), blocked=True),
    EventKind.SEES_EMPTY: _Outcome(("look",), seen="empty"),
    EventKind.SEES_WALL: _Outcome(("look",), seen="wall", blocked=True),
    EventKind.SEES_MONOLITH: _Outcome(("look",), seen="monolith", blocked=True),
    EventKind.SEES_EXIT: _Outcome(("look",), seen="exit"),
    EventKind.SEES_KEY: _Outcome(("look",), seen="key"),
    EventKind.SEES_CHEST: _Outcome(("look",), seen="treasure"),
    EventKind.SEES_EXIT_KEY: _Outcome(("look",), seen="exit_key"),
    EventKind.SEES_RIVER_SOURCE: _Outcome(("look",), seen="river.source"),
    EventKind.SEES_RIVER: _Outcome(("look",), seen="river.body"),
    EventKind.SEES_MOUTH: _Outcome(("look",), seen="river.mouth"),
    EventKind.SEES_PIT: _Outcome(("look",), seen="pit"),
    EventKind.SEES_BOAT: _Outcome(("look",), seen="boat"),
    EventKind.SEES_GRENADES: _Outcome(("look",), seen="grenade_pack"),
}
_RIVER_KINDS = (EventKind.RIVER_SOURCE, EventKind.RIVER, EventKind.MOUTH)
_DRIFTS: dict[Drift, Json] = {
    Drift.NONE: {"carried": False, "steps": None, "to_mouth": False},
    Drift.ONE_TO_MOUTH: {"carried": True, "steps": 1, "to_mouth": True},
    Drift.TWO: {"carried": True, "steps": 2, "to_mouth": False},
    Drift.TWO_TO_MOUTH: {"carried": True, "steps": 2, "to_mouth": True},
}


def formal(action: int, kind: EventKind, drift: Drift, inventory: Json, *, on_locked_chest: bool) -> Json:
    """Returns the `formal` object of the reply to an action, which is an index into `ALL_ACTIONS`."""
    outcome = _OUTCOMES[kind]
    events = list(outcome.events)
    details: Json = {}
    if outcome.landed:
        details["landed"] = {"kind": outcome.landed}
    if outcome.seen:
        details["look"] = {"dir": ACTION_WORDS[action % len(ACTION_WORDS)], "kind": outcome.seen}
    if drift or kind in _RIVER_KINDS:
        details["river"] = dict(_DRIFTS[drift])
    if drift:
        events.append("river_carried")

    observe = "empty"
    if outcome.landed == "exit":
        observe = "exit"
    elif on_locked_chest:
        observe = "treasure"
    return {
        "status": "blocked" if outcome.blocked and not drift else "success",
        "observe": observe,
        "events": events,
        "inventory": inventory,
        "details": details,
    }
