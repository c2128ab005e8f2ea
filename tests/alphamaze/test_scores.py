"""What a score says of itself: its split, the mazes that training saw, and its interval. Others' replies too."""

import dataclasses

import numpy as np
import pytest

import maze_jax
from maze_jax.alphamaze.problems import Problems, held_out_puzzles, level_of
from maze_jax.alphamaze.scores import PuzzleAnswer, PuzzleMistake, summarise_verdicts
from maze_jax.alphamaze.seen import without_record
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.parse import parse_puzzle, response_moves
from maze_jax.env.splits import Split
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.task import make_task
from maze_jax.trees import stack, take
from tests.alphamaze.jobs import SMALL
from tests.support import SNAKE, config_for, read_lines, write_lines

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
    seen = trained.contains([table], held_out=False)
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
    trained, fresh = (stored.trained_layouts.contains([each.puzzle], held_out=False) for each in problems.values())
    labels = layout_labels(problems[Split.TEST].puzzle.maze)
    assert trained.all() and fresh.tolist() == (labels == labels[0]).tolist()
    assert dataclasses.replace(stored, stored_assets=without_record(task.assets())).trained_layouts is None


@pytest.mark.slow
def test_a_maze_with_a_loop_is_not_of_the_stream():
    trained = make_task(config_for("alphamaze_sft", SMALL)).trained_layouts
    looped = SNAKE.replace("<|0-1|><|up_down_wall|>", "<|0-1|><|up_wall|>")
    looped = looped.replace("<|1-1|><|up_down_wall|>", "<|1-1|><|down_wall|>")
    assert not trained.contains([stack([parse_puzzle(looped)])], held_out=False).any()


@pytest.mark.slow
def test_any_prefix_of_a_mazebench_set_has_its_mix():
    puzzles = held_out_puzzles((5, 5), 200, 0, Split.TEST, mazebench=True)
    levels = level_of(Problems((5, 5), MazeTokens((5, 5))).pose_all(puzzles).solution.length)
    counts = np.cumsum(levels[:, None] == np.arange(3), 0)
    assert np.abs(counts - np.arange(1, 201)[:, None] * [0.5, 0.4, 0.1]).max() < 1


@pytest.mark.slow
def test_a_null_reply_has_no_answer_and_the_errors_can_be_scored_again(cli, tmp_path):
    replies = [f"Sure! The path is: {WAY}.", None, "<|down|>"]
    data = write_lines(tmp_path / "data.jsonl", [{"Prompt": SNAKE}] * 3)
    predictions = write_lines(tmp_path / "replies.jsonl", [{"prediction": reply} for reply in replies])
    errors = tmp_path / "errors.jsonl"
    scores = cli("eval", f"--data={data}", f"--predictions={predictions}", f"--errors={errors}", "--json").json
    assert (scores["split"], scores["solved"]) == ("given", pytest.approx(1 / 3))
    assert [(line["source"], line["verdict"]) for line in read_lines(errors)] == [
        (f"{data}, line 2", "no_answer"),
        (f"{data}, line 3", "hit_a_wall"),
    ]
    assert maze_jax.score_predictions(errors, errors).failures == scores["failures"]
