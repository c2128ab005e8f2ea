"""Records and replies as other people's programs write them."""

import pytest

import maze_jax
from maze_jax.alphamaze.text.parse import response_moves
from tests.support import RIVER_MAP, SNAKE, position_record, write_lines

WAY = "<|right|><|right|><|down|>"
EXIT_ABOVE = "+---+   +---+\n| K   T   E |\n+   +---+---+\n| S         |\n+---+---+---+"
WINS = ["up", "right", "right", "left", "up"]


def problems(cli, tmp_path, records):
    checked = cli("check", write_lines(tmp_path / "set.jsonl", records), "--json").json
    return {mismatch["line"]: mismatch["problem"] for mismatch in checked["first_mismatches"]}


def test_a_win_ends_beyond_the_exit(cli, tmp_path):
    won = position_record(EXIT_ABOVE, WINS, "<POS>(-1, 1)</POS>")
    assert maze_jax.make_record(maze_jax.parse_map(EXIT_ABOVE), WINS) == won
    records = [
        won,
        position_record(EXIT_ABOVE, [*WINS, "down"], "<POS>(-1, 1)</POS>"),
        position_record(EXIT_ABOVE, WINS, "<POS>(0, 1)</POS>"),
        position_record(EXIT_ABOVE, ["up", "right", "up"], "<POS>(-1, 1)</POS>"),  # Without the exit key.
    ]
    found = problems(cli, tmp_path, records)
    assert list(found) == [3, 4] and found[3].endswith("(-1, 1)</POS>") and found[4].endswith("(0, 1)</POS>")


@pytest.mark.slow
def test_a_model_that_writes_bytes_learns_a_win_and_a_pointer_is_scored_by_the_exit_s_cell(
    learnt, cli, tmp_path, caplog
):
    records = [
        position_record(EXIT_ABOVE, WINS, "<POS>(-1, 1)</POS>"),
        position_record(EXIT_ABOVE, WINS[:4], "<POS>(0, 1)</POS>"),
    ]
    data = write_lines(tmp_path / "set.jsonl", records)
    changes = {f"data.{split}_files": data for split in ("train", "valid", "test")}
    changes |= {"model.width": 16, "model.layers": 1, "model.heads": 1, "steps": 300, "batch_size": 2}
    changes |= {"optimizer.learning_rate": 0.01, "data.length_groups": 1, "data.size": 16, "model.reach": 1}
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    result = cli("--config=configs/seq.py:byte", f"--workdir={tmp_path}/run", "--json", *flags).json
    assert result["accuracy"] == 1 and result["ignored"] == ["data.size", "model.reach"]
    assert (
        "config.data.size has no effect: the run trains on files" in caplog.text and "Wrong labels" not in caplog.text
    )
    questions = [{"input": record["input"]} for record in records]
    assert maze_jax.load_run(tmp_path / "run").predict(questions) == [record["target"] for record in records]
    pointer = maze_jax.load_run(learnt)
    # The walk starts on the exit's cell, and the model need only know that the border stops it.
    at_the_exit = position_record(RIVER_MAP.replace("S", " ").replace("T", "S"), ["right"], "<POS>(1, 4)</POS>")
    assert pointer.predict([at_the_exit]) == ["<POS>(1, 3)</POS>"]
    scores = pointer.evaluate([at_the_exit, at_the_exit | {"target": "<POS>(3, 0)</POS>"}])
    assert (scores.accuracy, scores.wins_by_exit_cell) == (0.5, 2)


def test_the_answer_settles_what_the_player_hides(cli, tmp_path, caplog):
    river = "+---+---+---+\n| >   >   S |\n+   +   +   +\n| m   <   <  \n+---+---+---+"
    onward, mouth, neither = (position_record(river, ["up"], f"<POS>{cell}</POS>") for cell in ((1, 1), (0, 2), (1, 2)))
    assert problems(cli, tmp_path, [onward]) == {} and "more than one reading" not in caplog.text
    found = problems(cli, tmp_path, [onward, mouth, neither])
    assert list(found) == [3] and found[3].endswith("(1, 1)</POS>")
    assert "more than one reading at" in caplog.text and "line 2 (1 such" in caplog.text
    assert cli("show", tmp_path / "set.jsonl", "--record=2", "--json").json["cells"] == [[0, 2], [0, 2]]


def test_conversations_are_read_and_checked(cli, tmp_path):
    def turns(prompt, reply):
        return [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": prompt},
            {"role": "assistant", "content": reply},
        ]

    other = SNAKE.replace("origin", "was").replace("target", "origin").replace("was", "target")
    records = [
        {"conversations": turns(SNAKE, f"<think>\n<|up|>\n</think>\n\n{WAY}")},
        {"conversations": [{"from": "human", "value": SNAKE}, {"from": "gpt", "value": WAY}]},
        {"Prompt": SNAKE, "Response": WAY, "conversations": turns(f"MAZE: {SNAKE}", "<|right|><|left|>" + WAY)},
        {"messages": turns(SNAKE, "<|down|>")},
        {"Prompt": SNAKE, "Response": WAY, "conversations": turns(SNAKE, "<|right|>")},
        {"Prompt": SNAKE, "Response": WAY, "conversations": turns(other, WAY)},
    ]
    assert problems(cli, tmp_path, records) == {
        4: "the response does not solve its maze: hit a wall",
        5: "the assistant's reply does not solve its maze: ended elsewhere",
        6: "'conversations': its maze is not that of 'Prompt'",
    }
    refused = cli("check", write_lines(tmp_path / "set.jsonl", [{"conversations": turns(SNAKE, WAY) * 2}]))
    assert "2 of the user's turns hold a maze" in refused.err


@pytest.mark.parametrize(
    ("reply", "moves"),
    [
        (WAY, 3),
        ("The way is: <| right |>, <right> <|down|>.<|im_end|>", 3),
        (f"I see <|0-0|><|up_wall|><|left|>\n</think>\n{WAY} That is all.", 3),
        ("Step 1: Go right\n<|0-0|><|up_down_left_wall|><|right|>", 0),
        (f"It could be {WAY}. Let me check that", 0),
        ("First <|right|>, then <|right|>, then <|down|>", 0),
        (f"<think>{WAY}", 0),
    ],
)
def test_reasoning_that_is_cut_off_is_no_answer(reply, moves):
    assert response_moves(reply) == [3, 3, 1][:moves]


@pytest.mark.slow
def test_predictions_that_may_be_misread_are_warned_of(cli, tmp_path, caplog):
    def warnings(records, lines):
        caplog.clear()
        files = write_lines(tmp_path / "data.jsonl", records), write_lines(tmp_path / "answers.jsonl", lines)
        return cli("eval", f"--data={files[0]}", f"--predictions={files[1]}", "--json").json["accuracy"], caplog.text

    records, right = [position_record()] * 2, {"prediction": "<POS>(1, 2)</POS>"}
    moved = [right | {"source": f"elsewhere/data.jsonl, line {line}"} for line in (1, 2)]
    assert warnings(records, moved) == warnings(records, [right | {"source": "my model"}] * 2) == (1, "")
    assert "2 of 2 predictions" in warnings(records, moved[::-1])[1]
    assert (
        "name another source: 'other.jsonl, line 2'"
        in warnings(records, [right, right | {"source": "other.jsonl, line 2"}])[1]
    )
    accuracy, said = warnings(records, [right, {"prediction": "<POS>(1,2)</POS>"}])
    assert accuracy == 0.5 and "line 2, are not spelled as the targets are" in said
    accuracy, said = warnings(
        [{"Prompt": SNAKE}] * 2, [{"prediction": f"{WAY} or"}, {"prediction": "right right down"}]
    )
    assert accuracy == 0 and "line 1, have no </think>" in said and "line 2, have no move that is spelled" in said


@pytest.mark.slow
def test_a_role_is_read_or_named_and_a_word_processor_s_apostrophe_is_one():
    def mismatches(role):
        turns = [{"role": " User ", "content": SNAKE}, {"role": role, "content": "<|up|>"}]
        return maze_jax.check([{"conversations": turns}]).mismatches

    assert mismatches("Assistant ") == 1
    with pytest.raises(maze_jax.InputError, match=r"the role 'assistant\.'"):
        mismatches("assistant.")
    trace = maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), "right right", "text")["trace"]
    assert "'" in trace and not maze_jax.check([{"trace": trace.replace("'", "\u2019")}]).mismatches
