"""What SFT and GRPO share: the model, the stream of problems and the score."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self, cast

import jax
import msgspec
import numpy as np
from absl import logging
from etils import epath

from maze_jax.aliases import Json
from maze_jax.alphamaze.bench import Answer, Bench, summarise_replies
from maze_jax.alphamaze.dataset import PuzzleFiles, digest_of, load_puzzles, table_fingerprints, table_splits
from maze_jax.alphamaze.init_source import InitSource, init_source
from maze_jax.alphamaze.judge import Verdict
from maze_jax.alphamaze.policy import Policy, with_room_for
from maze_jax.alphamaze.problems import PROBLEMS_VERSION, held_out_puzzles
from maze_jax.alphamaze.puzzles import Puzzle, as_maze
from maze_jax.alphamaze.reports import BenchScores, PuzzleAnswer, PuzzleMistake, Solution, pass_at
from maze_jax.alphamaze.seen import RECORD, Generated, TrainedLayouts, without_record
from maze_jax.alphamaze.suite import puzzle_sets
from maze_jax.alphamaze.text.tokenizer import load_vocabulary
from maze_jax.alphamaze.training_set import TrainingSet, load_training_set
from maze_jax.config.alphamaze import MAZEBENCH_BOARD, AlphaMazeConfig
from maze_jax.data.splits import find_pinned, pin, stored_pin
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.io.finding import find_files
from maze_jax.io.reader import objects
from maze_jax.lm.decoder import LanguageModel
from maze_jax.lm.export import files_to_export
from maze_jax.lm.hub import write_folder
from maze_jax.lm.weights import to_transformers
from maze_jax.nn.spec import Shapes
from maze_jax.reporting.reports import GIVEN
from maze_jax.reporting.scene import MAX_FRAMES, Scene
from maze_jax.runs.folder import RunFolder
from maze_jax.scoring.leaks import warn_of_overlap
from maze_jax.scoring.suite import SuiteReport, score_sets
from maze_jax.training.objective import Weights
from maze_jax.training.request import GENERATOR_OPTIONS, Request
from maze_jax.training.result import split_to_score
from maze_jax.training.task import HeldOut, Task, make_task
from maze_jax.trees import stack, take

_HELD_OUT: tuple[HeldOut, ...] = ("valid", "test")
_OPTIONS = ("data", "split", "family", "count", "seed", "temperature", "max_tokens", "any_level", "mistakes", "samples")


@dataclasses.dataclass(frozen=True, eq=False)
class AlphaMazeTask(Task):
    LEARNS_REPLIES: ClassVar[bool] = False  # Those of `data.train_files`.

    config: AlphaMazeConfig

    @functools.cached_property
    def policy(self) -> Policy:
        return Policy(self.config, self.model_files)

    @functools.cached_property
    def bench(self) -> Bench:
        return Bench(self.policy)

    @functools.cached_property
    def _init_source(self) -> InitSource:
        return init_source(self.config)

    @functools.cached_property
    def training_set(self) -> TrainingSet | None:
        if not self.config.data.train_files:
            return None
        vocabulary = load_vocabulary(self.stored_assets or self._init_source.files, self.config.data.spelling)
        return load_training_set(self.config, vocabulary, with_replies=self.LEARNS_REPLIES)

    @property
    def scores_type(self) -> type[BenchScores]:
        return BenchScores

    @functools.cached_property
    def model_files(self) -> Mapping[str, bytes]:
        """The small files of the model as a Hugging Face folder."""
        if self.stored_assets:
            return without_record(self.stored_assets)
        longest = self.training_set.longest_reply if self.training_set else 0
        return with_room_for(self._init_source.files, longest) if longest else self._init_source.files

    @functools.cached_property
    def trained_layouts(self) -> TrainedLayouts | None:
        """What this run trains on, and what the run that it starts from did. None if either is not known."""
        stored = TrainedLayouts.among(self.stored_assets)
        if stored:
            return stored
        if not self.config.model.from_run:
            return self._own_layouts()
        if self.stored_assets:  # The earlier run may have been replaced since.
            return None
        folder = RunFolder(self.config.model.from_run)
        earlier = cast(AlphaMazeTask, make_task(folder.config(), folder.assets(), folder.provenance()))
        own = self._own_layouts()
        return earlier.trained_layouts | own if earlier.trained_layouts and own else None

    def assets(self) -> Mapping[str, bytes]:
        files = dict(self.model_files)
        if self.trained_layouts:
            files[RECORD] = msgspec.json.encode(self.trained_layouts)
        return files

    def shapes(self) -> Shapes:
        return self.policy.spec.shapes

    def init(self, key: jax.Array) -> Weights:
        return self.policy.hold(self._init_source.weights(key))

    def bind(self, weights: Weights) -> LanguageModel:
        return self.policy.bind(jax.device_put(weights))

    def check_data(self) -> Json:
        """Reads all files and warns of what the splits share. Gives the run's provenance."""
        train, size = self.training_set, self.config.data.size
        loaded = {split: own for split in _HELD_OUT if (own := self._from_files(split))}
        if train or loaded:  # Generated splits are disjoint by construction.
            tables = {str(split): self.held_out(split).tables for split in _HELD_OUT}
            warn_of_overlap(tables | ({"train": [train.puzzles]} if train else {}), table_fingerprints, table_splits)
        pins = {split: pin(files, digest_of(own.tables)) for split, (files, own) in loaded.items()}
        digests = [train.digest if train else f"problems {PROBLEMS_VERSION}"]
        digests += [str(pins["valid"]["digest"])] if "valid" in pins else []
        origin: Json = {"data": "generated", "examples": size} if size else {"data": "stream"}
        origin = {"data": "files", "examples": len(train)} if train else origin
        return origin | {"data_digest": ", ".join(digests)} | ({"held_out": pins} if pins else {})

    def held_out(self, split: HeldOut) -> PuzzleFiles:
        """The split's files or, without any, generated mazes, which have no places."""
        return loaded[1] if (loaded := self._from_files(split)) else PuzzleFiles([self.generated(split)], [], [])

    def generated(self, split: HeldOut) -> Puzzle:
        board, data = self.config.board, self.config.data
        self.policy.problems(board)
        mazebench = data.mazebench and board == MAZEBENCH_BOARD
        return held_out_puzzles(board, data.eval_size, data.seed, Split.named(split), mazebench=mazebench)

    def evaluate(self, weights: Weights, split: HeldOut) -> BenchScores:
        tables, _, places = self.held_out(split)
        answers = self.bench.answer(weights, tables)
        scores = self.final_scores(weights, tables, answers) if split == "test" else summarise_replies(answers)
        return self._with_seen(scores, tables, answers, is_generated=not places).replace(split=split)

    def final_scores(
        self, weights: Weights, tables: Sequence[Puzzle], answers: Sequence[Answer], samples: int | None = None
    ) -> BenchScores:
        """With `samples`, also the chance that one of k sampled completions solves a maze."""
        if not samples:
            return summarise_replies(answers)
        draws = (self._sampling.bench.answer(weights, tables, draw) for draw in range(samples))
        solved = np.array([[answer.verdict == Verdict.SOLVED for answer in own] for own in draws])
        return summarise_replies(answers).replace(pass_at=pass_at(solved.sum(0), samples))

    def score(self, weights: Weights, request: Request) -> BenchScores:
        task = self.for_request(request)
        if request.any_level and task.config.board != MAZEBENCH_BOARD:
            logging.warning("--any_level has no effect here: MazeBench's shares are for 5x5 mazes.")
        split: str
        if request.data:
            split = GIVEN
            tables, _, places = load_puzzles(objects(request.data), task.policy.problems)
        elif request.given((*GENERATOR_OPTIONS, "any_level")):
            split = request.split or "test"
            tables, _, places = PuzzleFiles([task.generated(split)], [], [])
        else:
            split = split_to_score(request.split, self.provenance)
            tables, _, places = task.held_out(split)
        answers = task.bench.answer(weights, tables)
        scores = task.final_scores(weights, tables, answers, request.samples)
        return self._with_seen(scores, tables, answers, is_generated=not places).replace(
            split=split,
            mistakes=task.bench.mistakes(tables, answers, places) if request.mistakes else None,
        )

    def score_suite(self, weights: Weights, request: Request) -> SuiteReport:
        bench = self.for_request(request).bench

        def score(puzzles: Puzzle) -> BenchScores:
            answers = bench.answer(weights, [puzzles])
            return self._with_seen(summarise_replies(answers), [puzzles], answers, is_generated=True)

        return score_sets(puzzle_sets(), score)

    def predict(self, weights: Weights, request: Request) -> list[PuzzleAnswer]:
        task = self.for_request(request)
        tables, numbers, places = load_puzzles(objects(request.data or ()), task.policy.problems)
        rows = sorted(zip(numbers, places, task.bench.answer(weights, tables), strict=True))
        return [answer.report(str(place)) for _, place, answer in rows]

    def mistakes(self, weights: Weights, most: int) -> list[PuzzleMistake]:
        tables, _, places = self.held_out("test")
        return self.bench.mistakes(tables, self.bench.answer(weights, tables), places)[:most]

    def solve(self, weights: Weights, given: Puzzle | None, request: Request) -> Solution:
        """Without a puzzle, it takes a test maze."""
        task = self.for_request(dataclasses.replace(request, count=1, any_level=True))
        if given and request.seed is not None and not task.config.data.temperature:
            logging.warning("--seed has no effect on a greedy answer to a maze from a file.")
        puzzle = given or take(task.generated("test"), 0)
        [answer] = task.bench.answer(weights, [stack([puzzle])])
        scene = Scene.of(as_maze(puzzle), answer.moves[: min(answer.moves_made, MAX_FRAMES)])
        return Solution(scene=scene.replace(ending=answer.describe()), **answer.report().to_dict())

    def export(self, weights: Weights, out: epath.Path, *, overwrite: bool) -> int:
        """Gives the number of parameters."""
        arrays = to_transformers(self.policy.plain(weights))
        sampler = self.policy.eval_sampler(self.policy.problems(self.config.board))
        write_folder(out, files_to_export(self.model_files, sampler), arrays, overwrite=overwrite)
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

    def _own_layouts(self) -> TrainedLayouts | None:
        """Returns the layouts of this stage. For a run that kept no record, its files must be what they were."""
        data = self.config.data
        if not data.train_files:
            return TrainedLayouts(generated=(Generated(self.config.board, data.size, data.seed),))
        try:
            files = cast(TrainingSet, self.training_set)
            if self.provenance and not str(self.provenance.get("data_digest")).startswith(files.digest):
                raise InputError("its training files have changed")
        except InputError as error:
            logging.warning("The layouts that the run trained on are not known: %s", error)
            return None
        return TrainedLayouts.of_table(files.puzzles)

    def _with_seen(
        self, scores: BenchScores, tables: Sequence[Puzzle], answers: Sequence[Answer], *, is_generated: bool
    ) -> BenchScores:
        """Adds the number of mazes whose layout the run trained on, and the scores of the others."""
        if self.trained_layouts is None:
            return scores
        seen = self.trained_layouts.contains(tables, held_out=is_generated)
        others = list(itertools.compress(answers, ~seen))
        return scores.replace(seen_records=int(seen.sum()), unseen=summarise_replies(others) if others else None)

    @functools.cached_property
    def _sampling(self) -> Self:
        return self.with_data(temperature=self.config.data.temperature or 1.0)

    @functools.cached_property
    def _from_files(self) -> Callable[[HeldOut], tuple[Sequence[str], PuzzleFiles] | None]:
        """A split's files and mazes, unless they are generated. Those of a stored run must be what they were."""
        read = functools.cache(lambda files: load_puzzles(objects(files), self.policy.problems))

        @functools.cache
        def load(split: HeldOut) -> tuple[Sequence[str], PuzzleFiles] | None:
            if not (named := getattr(self.config.data, f"{split}_files")):
                return None
            if not (self.provenance and (pinned := stored_pin({"depth": 0} | self.provenance, split, is_named=True))):
                return (files := tuple(find_files(named))), read(files)
            with about(f"the run's {split} files"):
                found = find_pinned(pinned, lambda: find_files(named), lambda own: digest_of(read(tuple(own)).tables))
            return found, read(tuple(found))

        return load
