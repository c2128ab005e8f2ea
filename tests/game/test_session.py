import json

import pytest

import maze_jax
from maze_jax.game.session import Session
from maze_jax.trees import take


def test_the_games_transcripts_are_reproduced(shared):
    games = [json.loads(line) for line in (shared / "game/transcripts.jsonl").read_text().splitlines()]
    assert len(games) == 18
    for game in games:
        session = Session(take(maze_jax.read_mazes(shared / "game/packs" / game["path"]), 0))
        assert session.opening() == {key: value for key, value in game["start"].items() if key != "map"}
        for told in game["steps"]:
            reply = session.step(told["action"])
            assert (reply["text"], reply["formal"], list(session.cell)) == (told["text"], told["formal"], told["cell"])


def test_all_the_games_mazes_are_read_with_their_gear(shared):
    mazes = maze_jax.read_mazes(sorted((shared / "game/packs").rglob("*.json")))
    assert len(mazes.tiles) == 126
    assert [gear.enabled.sum() for gear in (mazes.boat, mazes.grenades, mazes.flashlight)] == [16, 16, 16]
    assert mazes.budget.min() >= 40


def test_an_action_that_the_maze_does_not_list_costs_nothing():
    session = Session(maze_jax.parse_map("+---+---+\n| S   K |\n+---+   +"))
    with pytest.raises(maze_jax.InputError, match=r"bomb_up.*up, down, left, right"):
        session.step("bomb_up")
    assert session.step("right")["inventory"] == {"key": True, "treasure": False}
