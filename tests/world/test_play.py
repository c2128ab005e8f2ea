"""Planning with a model's predictions."""

import json
import re

import jax
import numpy as np
import pytest

import maze_jax
from maze_jax import InputError
from maze_jax.env import Split, paths, rules, split_of
from maze_jax.world.data.maze_files import stack_mazes
from maze_jax.world.playing import games, imagining
from maze_jax.world.predictor import Predictor
from tests.env.plain_rivers import winnable_maps
from tests.env.plain_rules import Game, fewest_steps, wins
from tests.support import RIVER_MAP, TINY, config_for, untrained_run
from tests.world.test_own_worlds import BUNDLE

pytestmark = pytest.mark.slow
MAPS = [*winnable_maps(12, side=4), *winnable_maps(8, side=3)]


@pytest.fixture(scope="module")
def run(learnt):
    return maze_jax.load_run(learnt)


def believing(monkeypatch, change):
    """Puts a model that knows `change(maze)` exactly in the place of the run's."""
    exact = jax.jit(jax.vmap(lambda maze: paths.transitions(change(maze))))
    monkeypatch.setattr(games, "imagine", lambda predictor, parameters, mazes: np.asarray(exact(mazes)))


def test_an_exact_model_wins_every_game_by_a_shortest_way(run, monkeypatch, tmp_path):
    believing(monkeypatch, lambda maze: maze)
    with_exit_key = RIVER_MAP.replace("m     |", "m   E |")
    played = run.play([*MAPS, with_exit_key])
    assert played.wins == played.shortest_wins == played.winnable == 21
    for text, game in zip([*MAPS, with_exit_key], played.games, strict=True):
        assert wins(text, game.actions) and len(game.actions) == fewest_steps(text) == game.fewest_steps
    (file := tmp_path / "maze.json").write_text(json.dumps(BUNDLE))
    [game] = run.play(file).games
    assert game.won and game.max_steps == 33 and game.source == str(file)


def test_a_budget_counts_the_winning_move_and_each_loss_has_its_cause(run, monkeypatch):
    believing(monkeypatch, lambda maze: maze)
    enough, short = (run.play(RIVER_MAP, max_steps=fewest_steps(RIVER_MAP) - less).games[0] for less in (0, 1))
    assert enough.won and not short.won and short.actions == enough.actions[:-1] and "within the budget" in short.cause
    [keyless] = run.play(RIVER_MAP.replace("K", " ")).games
    assert (keyless.cause, keyless.actions, keyless.fewest_steps) == ("the maze cannot be won", [], None)


def test_the_plan_follows_the_model_even_where_that_is_wrong(run, monkeypatch):
    believing(monkeypatch, lambda maze: maze.replace(tiles=maze.tiles * (maze.tiles < maze_jax.env.Tile.MOUTH)))
    [game] = run.play(RIVER_MAP).games
    assert not game.won and game.actions == ["right", "right", "right", "down", "right"]
    assert game.first_wrong.to_dict() == {
        "step": 1,
        "cell": [0, 0],
        "action": "right",
        "truth": [1, 2],
        "prediction": [0, 1],
    }
    believing(monkeypatch, lambda maze: maze.replace(sides=0 * maze.sides, tiles=0 * maze.tiles))
    [game] = run.play(RIVER_MAP).games
    assert (game.cause, game.actions, game.first_wrong.step) == ("the model sees no way to win", [], 1)


def test_the_rules_are_not_consulted_until_the_plans_are_made(run, monkeypatch):
    expected, searches, search = run.play(MAPS).to_dict(), [], games.shortest_win

    def guard(module, name):
        def guarded(*arguments, original=getattr(module, name)):  # noqa: B008
            assert len(searches) >= len(MAPS), f"the planner called {name}"
            return original(*arguments)

        monkeypatch.setattr(module, name, guarded)

    for module, name in ((rules, "move"), (rules, "meet"), (paths, "move")):
        guard(module, name)
    monkeypatch.setattr(games, "shortest_win", lambda *arguments: searches.append(plan := search(*arguments)) or plan)
    jax.clear_caches()  # So that no program that holds the rules is at hand.
    assert maze_jax.load_run(run.workdir).play(MAPS).to_dict() == expected


def test_a_trained_model_wins_what_an_untrained_one_loses(learnt, cli, tmp_path):
    files = [tmp_path / f"{20 - number}.txt" for number in range(len(MAPS))]
    for file, text in zip(files, MAPS, strict=True):
        file.write_text(text)
    words = "play", *files, f"--workdir={learnt}", "--max_steps=60"
    trained, untrained = (cli(*words, f"--checkpoint={which}", "--json").json for which in ("last", "first"))
    assert [game["source"] for game in trained["games"]] == list(map(str, files))
    assert [game["won"] for game in trained["games"]] == [
        wins(x, y["actions"]) for x, y in zip(MAPS, trained["games"], strict=True)
    ]
    assert trained["wins"] >= 12 > 2 >= untrained["wins"] and all(
        x["won"] or x["first_wrong"] for x in untrained["games"]
    )
    outcome = cli("play", f"--workdir={learnt}", "--count=3", f"--out={tmp_path / 'game.png'}", "--game=2")
    assert re.search(r"Won \d of [123] games", outcome.out) and (tmp_path / "game.png").stat().st_size
    assert "does not apply" in cli(*words, "--family=3x3-keys").err


@pytest.mark.parametrize("task", ["seq", "per_step"])
def test_any_other_model_is_asked_about_walks(task, tmp_path, monkeypatch):
    """A stand-in for the network answers from the text of each question alone."""
    config = config_for(task, TINY, {"model.name": "byte"})
    run, asked = maze_jax.load_run(untrained_run(tmp_path, config)), []
    texts = [text.replace("m", " ").translate(str.maketrans("^v<>", "    ")) for text in MAPS[-4:]]

    def answer(function, parameters, walks):
        rows = []
        for row, length in enumerate(walks.length):
            game = Game(maze_jax.render_map(jax.tree.map(lambda x: x[row], walks.maze)))  # noqa: B023
            asked.extend(
                [length] * len([game.play(maze_jax.Action(x).name.lower()) for x in walks.actions[row, :length]])
            )
            rows.append([list(f"<POS>{game.at}</POS>".encode())])
        return np.array(rows)

    predictor = run._stored.task.predictor
    tables = imagining.imagine(predictor, run.weights, stack_mazes([maze_jax.parse_map(texts[0])]))
    assert np.all(tables == imagining.NO_ANSWER)  # The untrained network itself writes no position.
    monkeypatch.setattr(predictor, "apply_whole", answer)
    assert [len(game.actions) for game in run.play(texts).games if game.won] == list(map(fewest_steps, texts))
    assert (max(asked) == 1) == (task == "per_step")


def test_cellular_on_single_steps_is_asked_about_each_cell(tmp_path, monkeypatch):
    run = maze_jax.load_run(untrained_run(tmp_path, config_for("per_step", TINY)))
    monkeypatch.setattr(imagining, "_move_table", None)
    assert run.play(RIVER_MAP).games[0].first_wrong.step >= 1


def test_walks_beyond_the_context_are_left_out(tmp_path, monkeypatch, caplog):
    run = maze_jax.load_run(
        untrained_run(tmp_path, config_for("seq", TINY, {"model.name": "byte", "model.context_length": 195}))
    )
    monkeypatch.setattr(imagining, "_ask", lambda _, __, ___, questions: [cell + 1 for _, cell, _ in questions])
    [table] = imagining.imagine(run._stored.task.predictor, {}, stack_mazes([maze_jax.parse_map(RIVER_MAP)]))
    assert table[:3, 0].tolist() == [1, 2, imagining.NO_ANSWER] and "too long for the model's context" in caplog.text


def test_a_pool_s_test_mazes_are_played_once_each(run, tmp_path, caplog):
    for number, text in enumerate(MAPS):
        (tmp_path / f"{number}.txt").write_text(text)
    tests = [text for text in MAPS if split_of(maze_jax.parse_map(text)) == Split.TEST]
    played = run.play(family=f"files:{tmp_path}")
    assert (
        sorted(maze_jax.render_map(game.maze) for game in played.games) == sorted(tests)
        and "played once" in caplog.text
    )


def test_a_model_that_cannot_plan_is_refused(tmp_path):
    run = maze_jax.load_run(untrained_run(tmp_path / "text", config_for("text", TINY)))
    with pytest.raises(InputError, match="cannot plan: it predicts sentences"):
        run.play(RIVER_MAP)
    run = maze_jax.load_run(untrained_run(tmp_path / "small", config_for("seq", TINY, {"model.name": "spatial"})))
    with pytest.raises(InputError, match=r"maze 1: a 4x4 board .*too large for config\.model\.canvas"):
        run.play(MAPS[0])


def test_any_model_may_offer_a_table_of_moves():
    predictor = Predictor(config_for("seq", {"model.name": "tests.world.own_models:AlwaysRight", "model.width": 2}))
    parameters = {name: np.zeros(like.shape, like.dtype) for name, like in predictor.spec.shapes.items()}
    mazes = jax.tree.map(lambda x: np.asarray(x)[None], maze_jax.parse_map(RIVER_MAP))
    [table] = imagining.imagine(predictor, parameters, mazes)
    assert table[:, 0].tolist() == [1, 2, 3, 3, 5, 6, 7, 7, 9, 10, 11, 11]
