import pytest

import maze_jax
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.grid_worlds import load_world, make_walks
from maze_jax.grid_worlds.records import to_rows
from tests.support import write_lines

pytestmark = pytest.mark.usefixtures("optimised")


@pytest.fixture(scope="module")
def sokoban():
    return maze_jax.load_run("builtin:sokoban")


def test_the_shipped_model_has_its_recorded_score(sokoban):
    """The command's walks begin with these 64, and a perfect score holds for any part of them."""
    recorded = next(score for score in sokoban.card["scores"] if score["metric"] == "accuracy")
    family = "sokoban-16x20-boxes=20-200step-8events"
    assert f"--family={family}" in recorded["command"]
    scores = sokoban.evaluate(family=family, count=64)
    assert scores.accuracy == recorded["value"] == 1
    assert (scores.nothing_changes, scores.layouts) == (0, 64)


def test_predict_takes_the_shipped_model(cli, tmp_path):
    question = {"input": "<MAP>\n######\n#+$ $#\n######\n</MAP>" + "\n<ACT>right</ACT>" * 2}
    file = write_lines(tmp_path / "questions.jsonl", [question])
    outcome = cli("predict", "--workdir=builtin:sokoban", f"--data={file}", "--json")
    assert outcome.status == 0, outcome.err
    assert outcome.json["predictions"][0]["prediction"] == "<MAP>\n######\n#.@$$#\n######\n</MAP>"


def test_play_solves_drawn_levels(sokoban):
    report = sokoban.play(family="sokoban-7x7-boxes=2", count=5)
    assert (report.wins, report.seen_records) == (5, 0)
    assert all(game.actions for game in report.games)
    assert "$" not in report.scene(5).to_dict()["final_map"]


def test_play_counts_a_given_level_that_has_no_solution_as_lost(sokoban, tmp_path):
    file = tmp_path / "levels.txt"
    file.write_text("#####\n#@$.#\n#####\n\n#####\n#$@.#\n#####\n")
    report = sokoban.play(file)
    assert [(game.won, game.actions) for game in report.games] == [(True, ["right"]), (False, [])]
    assert (report.win_rate, report.split) == (0.5, "given")


def test_play_counts_levels_whose_layout_was_for_training(sokoban, tmp_path):
    world = load_world("sokoban-7x7-boxes=2")
    boards = [make_walks(world, 1, 1, split=split).first[0] for split in (Split.TRAIN, Split.TEST, Split.VALID)]
    file = tmp_path / "levels.txt"
    file.write_text("\n\n".join("\n".join(to_rows(board, world.symbols)) for board in boards))
    assert sokoban.play(file, max_steps=1).seen_records == 1


def test_a_world_with_other_symbols_is_refused(sokoban):
    with pytest.raises(InputError, match="the model's symbols are"):
        sokoban.evaluate(family="switches", count=4)
