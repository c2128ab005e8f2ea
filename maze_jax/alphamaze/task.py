"""What SFT and GRPO share: the model, the stream of problems and the score."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import jax
from absl import logging
from etils import epath

from maze_jax.alphamaze.bench import Answer, Bench, summarise_replies
from maze_jax.alphamaze.dataset import load_puzzles
from maze_jax.alphamaze.init_source import InitSource, init_source
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.problems import held_out_puzzles
from maze_jax.alphamaze.puzzles import Puzzle, as_maze
from maze_jax.alphamaze.reports import BenchScores, PuzzleAnswer, PuzzleMistake, Solution
from maze_jax.alphamaze.suite import puzzle_sets
from maze_jax.config.alphamaze import MAZEBENCH_BOARD, AlphaMazeConfig
from maze_jax.env.splits import Split
from maze_jax.io.reader import objects
from maze_jax.lm.decoder import LanguageModel
from maze_jax.lm.hub import write_folder
from maze_jax.lm.weights import to_transformers
from maze_jax.nn.spec import Shapes
from maze_jax.reporting.scene import MOST_FRAMES, Scene
from maze_jax.scoring.suite import SuiteReport, score_sets
from maze_jax.training.objective import Weights
from maze_jax.training.request import Request
from maze_jax.training.task import HeldOut, Task
from maze_jax.trees import stack, take

_FILE_NOTE = "A file is outside our split by layout, so training may have seen these mazes' walls."
_OPTIONS = ("data", "split", "family", "count", "seed", "temperature", "max_tokens", "any_level", "mistakes")


@dataclasses.dataclass(frozen=True, eq=False)
class AlphaMazeTask(Task):
    config: AlphaMazeConfig

    @functools.cached_property
    def policy(self) -> Policy:
        return Policy(self.config, self.assets())

    @functools.cached_property
    def bench(self) -> Bench:
        return Bench(self.policy)

    @functools.cached_property
    def _init_source(self) -> InitSource:
        return init_source(self.config)

    @property
    def scores_type(self) -> type[BenchScores]:
        return BenchScores

    def assets(self) -> Mapping[str, bytes]:
        return self.stored_assets or self._init_source.files

    def shapes(self) -> Shapes:
        return self.policy.spec.shapes

    def init(self, key: jax.Array) -> Weights:
        return self.policy.hold(self._init_source.weights(key))

    def bind(self, weights: Weights) -> LanguageModel:
        return self.policy.bind(jax.device_put(weights))

    def held_out(self, split: HeldOut) -> Puzzle:
        board, data = self.config.board, self.config.data
        self.policy.problems(board)
        mazebench = data.mazebench and board == MAZEBENCH_BOARD
        return held_out_puzzles(board, data.eval_size, data.seed, Split.named(split), mazebench=mazebench)

    def evaluate(self, weights: Weights, split: HeldOut) -> BenchScores:
        tables = [self.held_out(split)]
        answers = self.bench.answer(weights, tables)
        return self.final_scores(weights, tables, answers) if split == "test" else summarise_replies(answers)

    def final_scores(self, weights: Weights, tables: Sequence[Puzzle], answers: Sequence[Answer]) -> BenchScores:
        return summarise_replies(answers)

    def score(self, weights: Weights, request: Request) -> BenchScores:
        task = self.for_request(request)
        if request.any_level and task.config.board != MAZEBENCH_BOARD:
            logging.warning("--any_level has no effect here: MazeBench's shares are for 5x5 mazes.")
        if request.data:
            tables, _, places = load_puzzles(objects(request.data), task.policy.problems)
        else:
            tables, places = [task.held_out(request.split or "test")], []
        answers = task.bench.answer(weights, tables)
        return task.final_scores(weights, tables, answers).replace(
            note=_FILE_NOTE if request.data else None,
            mistakes=task.bench.mistakes(tables, answers, places) if request.mistakes else None,
        )

    def score_suite(self, weights: Weights, request: Request) -> SuiteReport:
        bench = self.for_request(request).bench
        return score_sets(puzzle_sets(), lambda puzzles: summarise_replies(bench.answer(weights, [puzzles])))

    def predict(self, weights: Weights, request: Request) -> list[PuzzleAnswer]:
        task = self.for_request(request)
        tables, numbers, places = load_puzzles(objects(request.data or ()), task.policy.problems)
        rows = sorted(zip(numbers, places, task.bench.answer(weights, tables), strict=True))
        return [answer.report(str(place)) for _, place, answer in rows]

    def mistakes(self, weights: Weights, most: int) -> list[PuzzleMistake]:
        tables = [self.held_out("test")]
        return self.bench.mistakes(tables, self.bench.answer(weights, tables))[:most]

    def solve(self, weights: Weights, given: Puzzle | None, request: Request) -> Solution:
        """Without a puzzle, it takes a test maze."""
        task = self.for_request(dataclasses.replace(request, count=1, any_level=True))
        if given and request.seed is not None and not task.config.data.temperature:
            logging.warning("--seed has no effect on a greedy answer to a maze from a file.")
        puzzle = given or take(task.held_out("test"), 0)
        [answer] = task.bench.answer(weights, [stack([puzzle])])
        scene = Scene.of(as_maze(puzzle), answer.moves[: min(answer.moves_made, MOST_FRAMES)])
        return Solution(scene=scene.replace(ending=answer.describe()), **answer.report().to_dict())

    def export(self, weights: Weights, out: epath.Path, *, overwrite: bool) -> int:
        """Gives the number of parameters."""
        arrays = to_transformers(self.policy.plain(weights))
        write_folder(out, self.assets(), arrays, overwrite=overwrite)
        return sum(array.size for array in arrays.values())

    def for_request(self, request: Request) -> Self:
        request.allow(_OPTIONS, self.config.task)
        return self.with_data(
            family=request.family and ",".join(request.family),
            eval_size=request.count,
            seed=request.seed,
            temperature=request.temperature,
            max_eval_tokens=request.max_tokens,
            mazebench=False if request.any_level else None,
        )
