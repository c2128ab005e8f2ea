import numpy as np
import pytest

import maze_jax
from maze_jax.env.maze import Gear
from maze_jax.game.filter import FilterPlayer, belief, player
from maze_jax.game.filter import board as b
from maze_jax.game.filter.observations import Inventory, parse
from maze_jax.game.session import Session

PLAIN = """
+---+---+---+---+
| S     | K     |
+---+   +---+   +
| T             |
+---+   +---+---+
| E
+---+---+---+---+
"""
# The exit is on the river, at a cell that only a drift reaches.
RIVER = """
+---+---+---+---+
| S   >   >   v |
+   +---+---+   +
|     K |     v
+   +---+   +   +
|       | T   m |
+   +   +   +---+
|               |
+---+---+---+---+
"""
PITS = """
+---+---+---+---+
| S   1 | K     |
+   +---+---+   +
|       | 3     |
+---+   +---+   +
  T   2     |   |
+---+---+---+---+
"""
BOAT = """
+   +---+---+---+
| v |     S     |
+   +   +---+   +
| >   v | K     |
+---+   +---+   +
| T   m         |
+---+---+---+---+
"""
SEALED = """
+---+---+---+---+
| S         | K |
+   +---+   +---+
|     T |       |
+   +---+---+   +
        |       |
+---+---+---+---+
"""
MANY_PITS = """
+---+---+---+---+
| S           K |
+   +   +   +   +
| T   1         |
+   +   +   +   +
      3   2     |
+   +   +   +   +
|         4     |
+---+---+---+---+
"""
TRAP = """
+---+---+---+---+
| S   1   2 | K |
+---+---+---+   +
| T
+---+---+---+---+
"""


def drawn(text, **gear):
    return maze_jax.parse_map(text).replace(**gear)


MAZES = {
    "plain": drawn(PLAIN),
    "river": drawn(RIVER),
    "pits": drawn(PITS),
    "boat": drawn(BOAT, boat=Gear.of((1, 3))),
    "grenades": drawn(SEALED, grenades=Gear.of((2, 2), 2)),
    "one grenade": drawn(SEALED, grenades=Gear.of((0, 1), 1)),
    "flashlight": drawn(RIVER, flashlight=Gear.of(count=6)),
    "all gear": drawn(BOAT, boat=Gear.of((1, 3)), grenades=Gear.of((0, 1), 2), flashlight=Gear.of(count=3)),
    "no pack": drawn(PLAIN, grenades=Gear.of()),
    "empty pack": drawn(PLAIN, grenades=Gear.of((0, 1), 0)),
    "corridor": drawn("+---+---+---+---+\n| K   S   T\n+---+---+---+---+"),
}


def play(maze, limit=80, agent=None, info=(), watch=None):
    """Plays one game, told no more than the protocol allows. Returns whether it won, and the actions."""
    session = Session(maze)
    opening = session.opening()
    agent = agent or FilterPlayer()
    start = {
        "actions": opening["actions"],
        "inventory": opening["inventory"],
        "info": opening["info"] | dict(info),
        "task_meta": {name: opening["task_meta"][name] for name in ("board", "start")},
    }
    actions = [agent.begin(start)]
    while True:
        reply = session.step(actions[-1])
        if session.won or len(actions) == limit:
            return session.won, actions
        actions.append(agent.act({"text": reply["text"], "inventory": reply["inventory"]}))
        if watch:
            watch(session, agent)


@pytest.mark.parametrize("name", MAZES)
def test_it_wins_and_the_true_cell_stays_among_its_hypotheses(name):
    maze = MAZES[name]

    def watch(session, agent):
        assert np.ravel_multi_index(session.cell, maze.size) in agent.belief.maps.cell
        assert agent.belief.weights.sum() == pytest.approx(1)

    won, _ = play(maze, watch=watch)
    assert won


@pytest.mark.parametrize("name", MAZES)
def test_the_planner_for_large_boards_wins_too(name, monkeypatch):
    monkeypatch.setattr(player, "MAX_PLANNED_CELLS", 0)
    won, _ = play(MAZES[name], limit=150)
    assert won


def test_it_uses_the_flashlight_and_never_looks_without_a_charge():
    _, actions = play(MAZES["flashlight"])
    assert 1 <= sum(action.startswith("look_") for action in actions) <= 6


def test_a_second_game_repeats_the_first():
    agent = FilterPlayer()
    first = play(MAZES["pits"], agent=agent)
    play(MAZES["river"], limit=5, agent=agent)
    assert play(MAZES["pits"], agent=agent) == first


@pytest.mark.parametrize(
    "info",
    [
        {"rivers": None, "pits_cycles": None, "pits_cycle_len": None},
        {"rivers": 2, "pits_cycles": 1, "pits_cycle_len": 2},
        {"rivers": 0, "pits_cycles": 0, "pits_cycle_len": 0},
    ],
)
@pytest.mark.parametrize("name", ["pits", "river"])
def test_it_wins_when_the_counts_are_hidden_or_wrong(name, info):
    won, _ = play(MAZES[name], limit=200, info=info)
    assert won


def test_a_wider_replay_brings_back_the_truth(monkeypatch):
    monkeypatch.setattr(belief, "MARGIN", 1e-6)
    maze = MAZES["pits"]
    has_truth = []

    def watch(session, agent):
        has_truth.append(np.ravel_multi_index(session.cell, maze.size) in agent.belief.maps.cell)

    won, _ = play(maze, watch=watch)
    assert won
    assert not all(has_truth)
    assert has_truth[-1]


def test_falls_that_overflow_the_beam_are_skipped_and_the_earlier_map_is_kept(monkeypatch):
    monkeypatch.setattr(belief, "WIDTH", 1)
    monkeypatch.setattr(belief, "MIN_WIDTH", 1)
    monkeypatch.setattr(belief, "WIDENING", 1)
    session = Session(drawn(MANY_PITS))
    board = b.Board(session.opening())
    state = belief.Belief(board)
    for action in ["right", "down", "down", "down", "left", "down"]:
        state.update(parse(action, session.step(action)["text"], Inventory(), Inventory()))
    # The cell before the first fall is remembered, the pit that caused it is not, and the counts are still believed.
    assert state.maps.kind[1, 0] == b.EMPTY
    assert state.maps.successor[5, 0] == b.NOWHERE
    assert board.pits == 4


def test_it_wins_after_a_reply_that_nothing_explains():
    session = Session(MAZES["plain"])
    agent = FilterPlayer()
    agent.begin(session.opening())
    # These are said whatever the move was, and the game does not take the moves.
    for text in ("a wall blocks the way", "a monolith blocks the way") * 3:
        action = agent.act({"text": text, "inventory": session.inventory})
    assert agent.belief.maps.kind[0, 0] == b.UNKNOWN
    for _ in range(200):
        action = agent.act(session.step(action))
        if session.won:
            break
    assert session.won


def test_it_keeps_giving_listed_actions_in_a_trap():
    won, actions = play(drawn(TRAP), limit=40)
    assert not won
    assert len(actions) == 40


def opening(side, **info):
    task = {"board": {"n": side, "m": side}, "start": {"row": 0, "col": 0}}
    return {"inventory": {"key": False, "treasure": False}, "info": info, "task_meta": task}


def test_a_fall_splits_the_belief_over_every_cell_that_can_be_the_next_pit():
    state = belief.Belief(b.Board(opening(3, rivers=0, pits_cycles=1, pits_cycle_len=2)))
    fell = "You went right, fell into a pit, and climbed out of another one."
    state.update(parse("right", fell, Inventory(), Inventory()))
    assert sorted(state.maps.cell) == [2, 3, 4, 5, 6, 7, 8]

    state.update(parse("down", "You tried to go down, but a monolith blocks the way.", Inventory(), Inventory()))
    assert sorted(state.maps.cell) == [6, 7, 8]


def test_the_largest_board_is_played_without_pits_and_refused_with_them():
    assert FilterPlayer().begin(opening(256, rivers=1, pits_cycles=0, pits_cycle_len=0)) in b.DIRECTIONS
    with pytest.raises(maze_jax.InputError, match="pits of up to 1600 cells"):
        FilterPlayer().begin(opening(256, rivers=0, pits_cycles=1, pits_cycle_len=2))
