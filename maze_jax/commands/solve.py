"""The `solve` verb."""

import argparse

import numpy as np

from maze_jax.analysis import pictures
from maze_jax.analysis.tables import printable_lines
from maze_jax.commands.flags import warn_of_flags
from maze_jax.commands.output import new_file, show
from maze_jax.commands.runs import alphamaze_task, open_run
from maze_jax.data.problems import stack_puzzles
from maze_jax.data.walks import take
from maze_jax.env.maze import MOVES, Maze
from maze_jax.env.puzzles import Puzzle
from maze_jax.errors import about
from maze_jax.formats.alphamaze.records import PuzzleRecord, parse_puzzle_record
from maze_jax.formats.bare import as_puzzle, parse_bare
from maze_jax.formats.maps import parse_map, render_map
from maze_jax.formats.reader import read_one
from maze_jax.formats.sentences import ACTION_WORDS
from maze_jax.formats.storage import write_whole
from maze_jax.scoring.judge import Verdict
from maze_jax.tasks.alphamaze.bench import Answer


def run(arguments: argparse.Namespace) -> int:
    if arguments.animate:
        pictures.picture_format("--animate", arguments.animate, pictures.ANIMATIONS)
    gif = new_file(arguments.animate, arguments) if arguments.animate else None
    given = _read(arguments.maze) if arguments.maze else None
    stored = open_run(arguments)
    task = alphamaze_task(stored, arguments, eval_size=1, mazebench=False, seed=arguments.seed)
    if given and not task.config.data.temperature:
        warn_of_flags(arguments, ("seed",), "on a greedy answer to a maze from a file")
    puzzle: Puzzle = given or take(task.held_out("test"), 0)
    with about(arguments.maze or "the generated maze"):
        task.policy.problems(puzzle.maze.canvas)
    [answer] = task.bench.answer(stored.weights, [stack_puzzles([puzzle])])

    maze = pictures.puzzle_maze(puzzle)
    if gif:
        write_whole(gif, _animate(maze, answer))
    verdict = f"{_verdict(answer).capitalize()}. The shortest way has {answer.fewest_moves} moves."
    paragraphs = [render_map(maze), printable_lines(answer.completion), verdict]
    show(arguments, answer.to_json(), "\n\n".join(paragraphs))
    return 0


def _read(file: str) -> Puzzle:
    def bare_puzzle(text: str) -> PuzzleRecord:
        found = parse_bare(text)
        if isinstance(found, PuzzleRecord):
            return found
        return PuzzleRecord(as_puzzle(found if isinstance(found, Maze) else parse_map(found.map.text)))

    return read_one(file, parse_puzzle_record, bare_puzzle).puzzle


def _verdict(answer: Answer) -> str:
    if answer.verdict == Verdict.HIT_A_WALL:
        return f"hit a wall at move {answer.moves_made + 1}"
    return Verdict(answer.verdict).words + (f" after {len(answer.moves)} moves" if answer.moves else "")


def _animate(maze: Maze, answer: Answer) -> bytes:
    moves = answer.moves[: min(answer.moves_made, pictures.MOST_FRAMES)]
    cells = np.cumsum([maze.start, *MOVES[moves]], 0)
    titles = ["Start", *(f"Move {number}: {ACTION_WORDS[move]}" for number, move in enumerate(moves, 1))]
    titles.append(_verdict(answer).capitalize())
    return pictures.animation(pictures.walk_scenes(maze, cells, titles))
