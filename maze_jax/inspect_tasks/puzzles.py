"""MazeBench: the moves from the origin to the target of a maze that is given as tokens."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.scorer import Score, Scorer, Target, scorer
from inspect_ai.solver import TaskState, generate

from maze_jax.alphamaze.dataset import PuzzleFiles, load_puzzles, table_layouts
from maze_jax.alphamaze.judge import Verdict, judge_tables
from maze_jax.alphamaze.problems import LEVELS, Problems, held_out_puzzles, level_of
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.parse import parse_puzzle, response_moves
from maze_jax.config.alphamaze import MAZEBENCH_BOARD, puzzle_board
from maze_jax.config.fields import MAX_ROWS, convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.inspect_tasks import prompts
from maze_jax.inspect_tasks.scoring import final_text, last_tagged, layout_name, mean_of, mean_over_layouts
from maze_jax.io.reader import as_sources, objects
from maze_jax.reporting.reports import GIVEN
from maze_jax.trees import stack

_MAZEBENCH_SIZE = 100


@task
def mazebench(
    data: str | Sequence[str] | None = None,
    family: str | None = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
    prompt: str = "explained",
) -> Task:
    """Walk from the origin to the target without meeting a wall. `prompt` is `explained` or `published`."""
    is_published = convert("prompt", Literal["explained", "published"], prompt) == "published"
    if data is None:
        files = _generated(family, count, split, seed)
    elif (family, count, split, seed) == (None, None, None, None):
        files = load_puzzles(objects(as_sources(data)), lambda board: None)
    else:
        raise InputError("family, count, split and seed do not apply to data, which names the records")
    return Task(
        MemoryDataset(_samples(files, is_published=is_published), GIVEN if data else split or "test"),
        solver=generate(),
        scorer=maze_judge(),
        version=prompts.VERSION,
    )


@scorer(metrics=[mean_over_layouts("solved", by="level"), mean_of("shortest"), mean_of("no_answer")])
def maze_judge() -> Scorer:
    """Judges the last <answer> block or, without one, the reply as `eval --predictions` would."""

    async def score(state: TaskState, target: Target) -> Score:
        reply = final_text(state.output)
        answer = last_tagged("answer", reply)
        # What follows a closing think tag counts as an answer, whatever words it has.
        has_reasoned = answer is not None or "</think>" in state.output.completion
        text = reply if answer is None else answer
        try:
            moves = response_moves(f"</think>{text}" if has_reasoned else text)
        except InputError:  # More moves than any walk may have.
            moves = []
        [verdict], [fewest_moves] = in_32_bits(judge_tables)([stack([parse_puzzle(state.input_text)])], [moves])
        is_solved = verdict == Verdict.SOLVED
        value = {
            "solved": float(is_solved),
            "shortest": float(is_solved and len(moves) == fewest_moves),
            "no_answer": float(verdict == Verdict.NO_ANSWER),
        }
        return Score(value=value, answer=" ".join(ACTION_WORDS[x] for x in moves), explanation=Verdict(verdict).words)

    return score


@in_32_bits
def _generated(family: str | None, count: int | None, split: str | None, seed: int | None) -> PuzzleFiles:
    board = puzzle_board(convert("family", str | None, family) or "5x5-dfs")
    count = convert("count", int | None, count, 1, MAX_ROWS + 1) or _MAZEBENCH_SIZE
    seed = convert("seed", int | None, seed, 0, 2**32) or 0
    table = held_out_puzzles(board, count, seed, Split.named(split or "test"), mazebench=board == MAZEBENCH_BOARD)
    return PuzzleFiles([table], list(range(count)), [])


@in_32_bits
def _samples(files: PuzzleFiles, *, is_published: bool) -> list[Sample]:
    layouts = table_layouts(files.tables)
    samples: list[Sample] = []
    for table in files.tables:
        maze_tokens = MazeTokens(table.maze.canvas)
        problems = Problems(table.maze.canvas, maze_tokens).pose_all(table)
        levels = level_of(problems.solution.length)
        for grid_ids, reply_ids, level in zip(problems.grid.tolist(), problems.reply.tolist(), levels, strict=True):
            row = len(samples)
            grid = maze_tokens.text(grid_ids)
            prompt = strings.instruction("bars") + grid if is_published else prompts.puzzle_prompt(grid)
            source = str(files.places[row]) if files.places else f"generated maze {row + 1}"
            metadata = {"source": source, "layout": layout_name(layouts[row]), "level": LEVELS[level]}
            samples.append(
                Sample(prompt, target=maze_tokens.text(reply_ids), id=files.numbers[row] + 1, metadata=metadata)
            )
    return [samples[row] for row in np.argsort(files.numbers)]
