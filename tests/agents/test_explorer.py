import dataclasses

import chex
import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.agents import hearing
from maze_jax.agents.explorer.belief import NO_NOTE
from maze_jax.agents.explorer.network import Prediction
from maze_jax.agents.explorer.planner import action_costs, information
from maze_jax.agents.explorer.training.labels import Explored, labels
from maze_jax.agents.explorer.training.objective import draw_lesson, frames_of
from maze_jax.agents.explorer.training.walks import walk
from maze_jax.config.players import SearchConfig
from maze_jax.env.maze import pad_maze, with_fields
from maze_jax.env.stages import stage_mazes
from maze_jax.game.protocol import start_message
from maze_jax.game.session import Session
from maze_jax.training.stored import open_run
from maze_jax.trees import take
from tests.game.players import corridor_bundle

BUILTIN = "builtin:explorer"
SEALED = """\
+---+---+---+
| S     | K |
+   +   +---+
|     T      
+---+---+---+"""  # noqa: W291 (the exit)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_builtin_explorer_keeps_its_score():
    stages = [
        "CLASSIC/EASY/rivers+pits/4x5",
        *(f"EXTENDED/{gear}/STAGE-01-4x4" for gear in ("boat", "grenades", "flashlight")),
    ]
    report = maze_jax.play(player=BUILTIN, family=[f"stage:{name}" for name in stages], count=16, split="valid")
    assert report.wins == 16
    assert report.rhae70 > 80


@pytest.mark.slow
def test_play_builds_the_memory_that_training_does():
    run = open_run(BUILTIN)
    config = dataclasses.replace(run.task.config, data=dataclasses.replace(run.task.config.data, walk_steps=80))
    maze = pad_maze(with_fields(take(stage_mazes("EXTENDED/grenades/STAGE-08-7x7", 1), 0)), (8, 8))

    @jax.jit
    def teach(key, maze, parameters):
        lesson = draw_lesson(key, maze, config)
        walked = walk(jax.random.split(key, 3)[0], maze, maze_jax.step, 80)
        return walked, lesson, frames_of(run.task.spec.bind(parameters), lesson)

    walked, lesson, frames = jax.device_get(teach(jax.random.key(0), maze, run.weights.trainable))
    notes = np.sum(lesson.first_moment < len(frames))
    assert notes > 40
    steps = np.flatnonzero(walked.is_new)[notes]

    session = Session(maze)
    player = run.task.player(run.weights)
    player.begin(start_message(session.opening()))
    for action in walked.notes.action[:steps]:
        word = maze_jax.ALL_ACTIONS[action]
        player.hear(word, session.step(word), session.cell)
    chex.assert_trees_all_close(player.belief.memory.frame[0], frames[-1], atol=1e-4)
    chex.assert_trees_all_equal(player.belief.memory.links[0], lesson.moments.links[-1])
    chex.assert_trees_all_equal(player.context, take(lesson.moments.context, -1))


@pytest.mark.slow
def test_a_game_is_drawn_beside_the_believed_map(tmp_path, cli):
    (tmp_path / "maze.txt").write_text("+---+---+\n| S | K |\n+   +   +\n|     T  \n+---+---+")
    scene = maze_jax.show(tmp_path / "maze.txt", "right,down", player=BUILTIN)
    before, after = scene.believed.shut[:2, 0, 0, maze_jax.Action.RIGHT]
    assert before < 0.8 and after > 0.95
    assert scene.beliefs[-1, 1, 0] > 0.99

    shown = cli("show", tmp_path / "maze.txt", f"--player={BUILTIN}", f"--out={tmp_path}/game.gif", "--json")
    assert shown.json["actions"][-1] == "right" and shown.json["cells"][-1] == [1, 1]
    assert (tmp_path / "game.gif").read_bytes().startswith(b"GIF")


def test_a_board_past_the_limit_loses_its_game_with_the_cause():
    [game] = maze_jax.play(corridor_bundle(columns=17), BUILTIN).games
    assert "at most 16" in game.cause
    with pytest.raises(maze_jax.InputError, match=r"the package has .*builtin:explorer"):
        maze_jax.load_player("builtin:../explorer")


def test_sentences_are_heard_without_their_direction_and_count():
    found = "You went {} and stepped on a tile with grenades. You found grenades ({})."
    assert hearing.sentence_number(found.format("up", 2)) == hearing.sentence_number(found.format("left", 11))
    with pytest.raises(maze_jax.InputError, match="never heard"):
        hearing.sentence_number("A dragon wakes.")


def test_gain_leads_to_the_pack_and_then_through_the_seal():
    maze = pad_maze(with_fields(maze_jax.parse_map(SEALED).replace(grenades=maze_jax.Gear.of((1, 0), 2))), (4, 4))
    empty_handed = maze_jax.initial_state(maze)
    armed = empty_handed.replace(kit=empty_handed.kit.replace(grenades=np.int32(1), found_pack=np.True_))
    explored = Explored(jax.device_put(np.isin(np.arange(16), [0, 1, 5, 6])), chest=np.True_, exit=np.True_)
    down, right, bomb_down, bomb_right = 1, 3, 9, 11
    actions = np.array([[down, right, bomb_down, bomb_right]] * 2)
    label = jax.jit(lambda state: labels(maze, maze_jax.step, state, explored, np.array([0, 1]), actions))
    assert label(empty_handed).gain.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0]]
    assert label(armed).gain.tolist() == [[0, 0, 0, 0], [0, 0, 0, 1]]


def test_the_planner_follows_whatever_moves_are_predicted():
    def best_action(ends, ended=None):
        gain = np.full((4, 2), -20.0)
        gain[3, 0] = 5
        table = Prediction(None, 30.0 * np.eye(4)[ends], gain, np.full((4, 2), -20.0))
        ended = np.full((4, 2), NO_NOTE) if ended is None else np.array(ended)
        return action_costs(SearchConfig(), table, 0, ended, np.ones(4, bool)).argmin()

    assert best_action([[1, 2], [3, 0], [0, 0], [3, 3]]) == 0
    assert best_action([[1, 2], [0, 0], [0, 3], [3, 3]]) == 1
    # What has been seen overrules a prediction.
    assert best_action([[3, 2], [0, 0], [0, 3], [3, 3]], [[0, NO_NOTE]] + [[NO_NOTE] * 2] * 3) == 1


def test_an_action_informs_only_if_the_hypotheses_expect_different_sentences():
    sentences = np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]])
    chex.assert_trees_all_close(information(sentences, np.array([0.5, 0.5])), np.array([np.log(2), 0]), atol=1e-9)
