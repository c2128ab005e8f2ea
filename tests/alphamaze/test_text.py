"""Prompts, replies, rewards and the judge, against the authors' bytes and figures."""

import json

import jax
import numpy as np
import pytest

from maze_jax.alphamaze.judge import Verdict, judge, stack_routes
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.published_rewards import Attempt, published_reward
from maze_jax.alphamaze.puzzles import Route, solve
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.parse import answer_of, moves_in, parse_puzzle
from maze_jax.env import Side
from maze_jax.env.cells import ACTION_WORDS, MOVES
from maze_jax.errors import InputError
from maze_jax.trees import stack
from tests.support import SNAKE, read_lines, write_lines


def moves_along(cells):
    return [MOVES.tolist().index(step) for step in np.diff(cells, axis=0).tolist()]


def grid_of(record):
    def cell(row, column):
        walls = "_".join(record["walls"][row][column]) or "no"
        marker = {tuple(record[key]): key for key in ("origin", "target")}.get((row, column), "blank")
        return f"<|{row}-{column}|><|{walls}_wall|><|{marker}|>"

    return "".join(cell(*place) for place in np.ndindex(5, 5))


def verdict_on(puzzle, moves):
    routes = stack_routes([moves])
    return jax.jit(judge)(puzzle, Route(routes.moves[0], routes.length[0]))[0]


@pytest.mark.slow
@pytest.mark.parametrize(("spelling", "suffix"), [("bars", ""), ("blog", "_blog")])
def test_prompts_and_replies_equal_the_authors(golden, spelling, suffix):
    pieces, puzzles = MazeTokens((5, 5), spelling), stack([parse_puzzle(r["prompt" + suffix]) for r in golden])
    for reply, column in (("direct", "direct_reply"), ("step_by_step", "step_reply")):
        stream = Problems((5, 5), pieces, reply)
        for ours, theirs in zip(stream.to_fields(jax.jit(jax.vmap(stream.pose))(puzzles)), golden, strict=True):
            assert [turn["content"] for turn in ours["conversations"]] == [
                theirs[k + suffix] for k in ("prompt", column)
            ]
            assert (ours["Response"], ours["Level"]) == (theirs["direct_reply" + suffix], theirs["level"])

    write = jax.jit(lambda puzzle, wrong: pieces.step_by_step(puzzle, solve(puzzle), wrong))
    with_resets = [record for record in golden if record["wrong_walks"]]
    assert len(with_resets) == 9
    for record in with_resets:
        wrong = stack_routes([*map(moves_along, record["wrong_walks"]), []][:2], 3)
        assert pieces.text(write(parse_puzzle(record["maze_text"]), wrong).tolist()) == record["reset_reply" + suffix]


def test_added_tokens_and_other_layouts_of_the_prompt(shared, golden):
    published = json.loads((shared / "alphamaze/format.json").read_text())
    assert strings.added_tokens((5, 5), "bars") == published["added_tokens"]
    indented = published["prompt_template_indented"].replace("{maze_prompt}", golden[0]["maze_text"])
    for text in (indented, " ".join(indented.split()), indented.replace("\n", "\r\n")):
        jax.tree.map(np.testing.assert_array_equal, parse_puzzle(text), parse_puzzle(golden[0]["maze_text"]))


def test_the_judge_and_the_solver_agree_with_the_published_mazes(shared):
    for record in read_lines(shared / "alphamaze/published.jsonl"):
        as_tokens = record["form"] != "adjacency_list"
        puzzle = parse_puzzle(record["text"] if as_tokens else grid_of(record))
        closed = [[[ACTION_WORDS[s] for s in np.flatnonzero(c != Side.OPEN)] for c in row] for row in puzzle.maze.sides]
        solution = jax.jit(solve)(puzzle)
        assert closed == record["walls"] and solution.moves[: solution.length].tolist() == moves_in(record["answer"])
        assert verdict_on(puzzle, moves_in(record["answer"])) == Verdict.SOLVED
        if answer := record["published_answer"]:
            cells = [] if as_tokens else [json.loads(f"[{cell[1:-1]}]") for cell in answer.split()]
            verdict = verdict_on(puzzle, moves_in(answer) if as_tokens else moves_along(cells))
            assert verdict == (Verdict.SOLVED if record["published_answer_solves"] else Verdict.HIT_A_WALL)


@pytest.mark.parametrize(
    ("completion", "verdict"),
    [
        ("<think><|up|></think> <|right|> then <|right|><|down|", Verdict.SOLVED),
        ("</think><right><left><right><right><down></think><|up|>", Verdict.SOLVED),
        ("</think><|right|><|right|><|down|><|left|>", Verdict.ENDED_ELSEWHERE),
        ("</think><|down|><|right|><|right|><|down|>", Verdict.HIT_A_WALL),
        ("</think><|right|><|right|><|down|><|right|>", Verdict.HIT_A_WALL),
        ("<think><|right|><|right|><|down|>", Verdict.NO_ANSWER),
        ("<|right|><|right|><|down|>", Verdict.NO_ANSWER),
    ],
)
def test_verdicts(completion, verdict):
    assert verdict_on(parse_puzzle(SNAKE), moves_in(answer_of(completion))) == verdict


def test_rewards_equal_the_table(golden):
    record = next(record for record in golden if len(record["moves"]) == 4)
    reply, answer = record["step_reply"], record["direct_reply"]
    table = {
        reply: [3.25, 2.25, 1.55, 2.05],
        reply + "\n": [3.75, 2.25, 1.55, 2.05],
        reply.removesuffix(answer) + answer.replace("><", "> <"): [1.25, 0.75, 0.75, 1.25],
        reply.removeprefix("<think>\n"): [2.625, 2.125, 1.425, 1.925],
        reply.split("</think>")[0]: [0.125, 0.625, 0.125, 0.125],
    }
    for completion, expected in table.items():
        presets = ("blog", "blog_as_coded", "paper", "final_code")
        assert [sum(published_reward(p, Attempt(completion, answer))) for p in presets] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<|1-1|><|up_down_wall|><|blank|>", "", r"cell \(1, 1\) is missing"),
        ("<|1-1|>", "<|0-1|>", r"cell \(0, 1\) is given twice"),
        ("<|1-1|><|up_down_wall|>", "<|1-1|><|door|>", r"cell \(1, 1\) has 'door'"),
        ("<|1-1|><|up_down_wall|>", "<|1-1|><|up_wall|>", r"cell \(1, 1\) and cell \(2, 1\) disagree"),
        ("<|0-0|><|up_down_left_wall|>", "<|0-0|><|up_down_wall|>", r"cell \(0, 0\) has no left wall"),
        ("<|target|>", "", r"cell \(1, 2\) should have one wall token and then one marker"),
        ("<|target|>", "<|origin|>", r"cells \(0, 0\) and \(1, 2\) are both marked as the origin"),
        ("<|target|>", "<|blank|>", "no cell is marked as the target"),
        ("<|target|>", "<|up|>", r"cell \(1, 2\) has the marker 'up'"),
        ("<|2-2|>", "<|2-999999999|>", "beyond the limit"),
        (
            "up_down_left_wall|><|origin|><|0-1|><|up_down_wall",
            "up_down_left_right_wall|><|origin|><|0-1|><|up_down_left_wall",
            "no way leads",
        ),
        (SNAKE, "hello", "there is no maze"),
    ],
)
def test_a_malformed_maze_is_refused_by_its_cell(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_puzzle(SNAKE.replace(old, new))


@pytest.mark.slow
def test_generated_records_pass_check_and_a_wrong_response_does_not(cli, tmp_path):
    out = tmp_path / "mazes.jsonl"
    assert (
        cli("generate", "--task=alphamaze", "--family=3x4-dfs", "--reply=reset", "--count=60", f"--out={out}").status
        == 0
    )
    records = read_lines(out)
    for record in records:
        assert record["conversations"] == [
            {"role": "user", "content": record["Prompt"]},
            {"role": "assistant", "content": f"<think>\n{record['Cot_Response']}\n</think>\n\n{record['Response']}"},
        ]
    assert {record["Cot_Response"].count("RESET") for record in records} == {0, 1, 2}
    assert cli("check", out).status == 0

    records[4]["Response"] += "<|up|>"
    checked = cli("check", write_lines(out, [*records, {"Prompt": SNAKE}]), "--json")
    assert (checked.status, checked.json["mismatches"], checked.json["without_target"]) == (1, 1, 1)
    assert checked.json["first_mismatches"][0]["line"] == 5
