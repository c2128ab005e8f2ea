"""What a score says of itself: its split, the mazes that training saw, and its interval. Others' replies too."""

import dataclasses

import numpy as np
import pytest

import maze_jax
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.reports import PuzzleAnswer, PuzzleMistake, summarise_verdicts
from maze_jax.alphamaze.seen import without_record
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.parse import parse_puzzle, response_moves
from maze_jax.env.splits import Split
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.task import make_task
from maze_jax.trees import stack, take
from tests.alphamaze.jobs import SMALL
from tests.support import SNAKE, config_for, write_lines

WAY = "<|right|><|right|><|down|>"
STREAM = Problems((3, 3), MazeTokens((3, 3)))


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure! The path is: {WAY}.",
        f"Sure! The path is:\n\n**{WAY}**\n\nLet me know if you need anything else! 🙂",
        "Sure! The path is: <|right|>, <|right|>, and then <|down|>.<|im_end|>",
        f"The path is `{WAY}` (3 moves).",
        "1. <|right|>\n2. <|right|>\n3. <|down|>",
    ],
)
def test_an_answer_inside_chat_text_counts(reply):
    assert response_moves(reply) == [3, 3, 1]


@pytest.mark.parametrize(
    "reply",
    [
        f"Perhaps {WAY}. Wait, that may hit a wall.",
        f"Perhaps {WAY}. Now I should...",
        f"Perhaps {WAY}, which ends in cell",
        "I can go <|right|>. From there <|right|> is open, and so is <|down|>.",
    ],
)
def test_reasoning_without_a_tag_is_no_answer_even_if_its_moves_are_right(reply):
    assert response_moves(reply) == []


def test_copies_of_a_maze_do_not_narrow_the_interval():
    verdicts = np.array([0, 0, 0, 0, 0, 0, 2, 2])

    def scores(rows):
        return summarise_verdicts(verdicts[rows], np.full(len(rows), 3), np.full(len(rows), 3), rows)

    once = scores(np.arange(8))
    often = scores(np.arange(800) % 8)
    assert often.interval == often.by_level["easy"].interval == pytest.approx(once.interval)
    few = scores(np.arange(800) % 2)
    assert few.to_dict()["interval"] is None and "fewer than 5" in few.to_dict()["no_interval"] in repr(few)


def test_a_card_marks_the_cell_where_the_answer_hit_a_wall():
    answer = PuzzleAnswer.of("", [3, 1, 3], 2, 3)
    assert PuzzleMistake.on(parse_puzzle(SNAKE), answer).card()[0].predicted == (0, 1)


@pytest.fixture(scope="module")
def problems():
    return {split: STREAM.first(30, 0, split) for split in (Split.TRAIN, Split.TEST)}


@pytest.mark.slow
def test_eval_counts_the_mazes_that_the_stream_may_draw_and_scores_the_others_apart(half_trained, problems):
    run = maze_jax.load_run(half_trained)
    trained, fresh = map(STREAM.to_fields, problems.values())
    mixed = run.evaluate(data=trained[:10] + fresh)
    assert (mixed.split, mixed.records, mixed.seen_records, mixed.unseen.records) == ("given", 40, 10, 30)
    assert mixed.unseen.solved == run.evaluate(data=fresh).solved
    assert "trained on the layouts of 10 of the 40" in repr(mixed)
    assert (run.result.valid.split, run.result.test.split, run.result.test.seen_records) == ("valid", "test", 0)


@pytest.mark.slow
def test_a_fixed_set_has_seen_its_own_layouts_alone(problems):
    table = problems[Split.TRAIN].puzzle
    trained = make_task(config_for("alphamaze_sft", SMALL, {"data.size": 4})).trained_layouts
    labels = layout_labels(table.maze)
    seen = trained.mark([table], held_out=False)
    assert seen.tolist() == np.isin(labels, labels[:4]).tolist() and not seen.all()


@pytest.mark.slow
def test_a_run_remembers_its_files_and_the_run_that_it_starts_from(half_trained, problems, tmp_path):
    one = take(problems[Split.TEST], slice(1))
    file = write_lines(tmp_path / "train.jsonl", STREAM.to_fields(one))
    task = make_task(
        config_for("alphamaze_grpo", SMALL, {"data.train_files": str(file), "model.from_run": str(half_trained)})
    )
    stored = make_task(task.config, task.assets(), task.check_data())
    file.unlink()
    trained, fresh = (stored.trained_layouts.mark([each.puzzle], held_out=False) for each in problems.values())
    labels = layout_labels(problems[Split.TEST].puzzle.maze)
    assert trained.all() and fresh.tolist() == (labels == labels[0]).tolist()
    assert dataclasses.replace(stored, stored_assets=without_record(task.assets())).trained_layouts is None


@pytest.mark.slow
def test_a_maze_with_a_loop_is_not_of_the_stream():
    trained = make_task(config_for("alphamaze_sft", SMALL)).trained_layouts
    looped = SNAKE.replace("<|0-1|><|up_down_wall|>", "<|0-1|><|up_wall|>")
    looped = looped.replace("<|1-1|><|up_down_wall|>", "<|1-1|><|down_wall|>")
    assert not trained.mark([stack([parse_puzzle(looped)])], held_out=False).any()
