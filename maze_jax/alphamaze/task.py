"""What SFT and GRPO share: the model, the stream of problems and the score."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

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
from maze_jax.alphamaze.scores import BenchScores, PuzzleAnswer, PuzzleMistake, Solution, pass_at
from maze_jax.alphamaze.seen import RECORD, Generated, TrainedLayouts, without_record
from maze_jax.alphamaze.suite import puzzle_sets
from maze_jax.alphamaze.text.tokenizer import load_vocabulary
from maze_jax.alphamaze.training_set import TrainingSet, load_training_set
from maze_jax.config.alphamaze import MAZEBENCH_BOARD, AlphaMazeConfig, AlphaMazeOptions, puzzle_board
from maze_jax.config.fields import MAX_ROWS, convert
from maze_jax.data.splits import HELD_OUT, Splits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.io.reader import Source, objects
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
from maze_jax.training.result import split_to_score
from maze_jax.training.task import HeldOut, Task, make_task
from maze_jax.trees import stack, take


class PuzzleSplits(Splits[PuzzleFiles]):
    """The held-out files of a run, read for a bench that may refuse their boards."""

    def __init__(self, config: AlphaMazeConfig, provenance: Json | None, bench: Bench) -> None:
        super().__init__(config.data, provenance)
        self._bench = bench

    def parse(self, files: Sequence[str], depth: int) -> PuzzleFiles:
        return load_puzzles(objects(files), self._bench.problems)

    def digest(self, records: PuzzleFiles) -> str:
        return digest_of(records.tables)


@dataclasses.dataclass(frozen=True, eq=False)
class AlphaMazeTask(Task[AlphaMazeOptions]):
    EXPORTS_ONE_FILE: ClassVar[bool] = False
    LEARNS_REPLIES: ClassVar[bool] = False  # Those of `data.train_files`.

    config: AlphaMazeConfig

    @functools.cached_property
    def policy(self) -> Policy:
        return Policy(self.config, self.model_files)

    @functools.cached_property
    def bench(self) -> Bench:
        return Bench(self.policy)

    @functools.cached_property
    def splits(self) -> PuzzleSplits:
        return PuzzleSplits(self.config, self.provenance, self.bench)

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
        state = RunFolder(self.config.model.from_run).read()
        earlier = cast(AlphaMazeTask, make_task(state.config, state.assets, state.provenance))
        this_stage = self._own_layouts()
        return earlier.trained_layouts | this_stage if earlier.trained_layouts and this_stage else None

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
        """Reads all files and warns of what the splits share. Returns the run's provenance."""
        train = self.training_set
        held_out = self.splits.held_out_digests()
        if train or held_out:  # Generated splits are disjoint by construction.
            tables = {str(split): self.held_out(split).tables for split in HELD_OUT}
            if train:
                tables["train"] = [train.puzzles]
            warn_of_overlap(tables, table_fingerprints, table_splits)

        provenance: Json
        if train:
            provenance = {"data": "files", "examples": len(train)}
        elif self.config.data.size:
            provenance = {"data": "generated", "examples": self.config.data.size}
        else:
            provenance = {"data": "stream"}
        digests = [train.digest if train else f"problems {PROBLEMS_VERSION}"]
        if "valid" in held_out:
            digests.append(held_out["valid"]["digest"])
        provenance["data_digest"] = ", ".join(digests)
        if held_out:
            provenance["held_out"] = held_out
        return provenance

    def held_out(self, split: HeldOut) -> PuzzleFiles:
        """Returns the split's files or, without any, generated mazes, which have no places."""
        return self._held_out(self.bench, split)

    def evaluate(self, weights: Weights, split: HeldOut) -> BenchScores:
        tables, _, places = self.held_out(split)
        answers = self.bench.answer(weights, tables)
        if split == "test":
            scores = self.final_scores(self.bench, weights, tables, answers)
        else:
            scores = summarise_replies(answers)
        return self._with_seen(scores, tables, answers, is_generated=not places).replace(split=split)

    def final_scores(
        self,
        bench: Bench,
        weights: Weights,
        tables: Sequence[Puzzle],
        answers: Sequence[Answer],
        samples: int | None = None,
    ) -> BenchScores:
        """Returns the scores of the answers and, with `samples`, the chance that one of k completions solves a maze."""
        scores = summarise_replies(answers)
        if not samples:
            return scores
        temperature = bench.temperature or 1.0  # Greedy completions would all be the same.
        draws = (bench.answer(weights, tables, draw, temperature) for draw in range(samples))
        solved = np.array([[answer.verdict == Verdict.SOLVED for answer in draw] for draw in draws])
        return scores.replace(pass_at=pass_at(solved.sum(0), samples))

    def score(self, weights: Weights, options: AlphaMazeOptions) -> BenchScores:
        bench = self._bench_for(options)
        if options.any_level and self._board(options) != MAZEBENCH_BOARD:
            logging.warning("--any_level has no effect here: MazeBench's shares are for 5x5 mazes.")
        split: str
        if options.data:
            split = GIVEN
            tables, _, places = load_puzzles(objects(options.data), bench.problems)
        elif options.generating:
            split = options.split or "test"
            tables, _, places = PuzzleFiles([self._generate(bench, split, options)], [], [])
        else:
            split = split_to_score(options.split, self.provenance)
            tables, _, places = self._held_out(bench, split)

        answers = bench.answer(weights, tables)
        scores = self.final_scores(bench, weights, tables, answers, options.samples)
        scores = self._with_seen(scores, tables, answers, is_generated=not places)
        mistakes = bench.mistakes(tables, answers, places) if options.mistakes else None
        return scores.replace(split=split, mistakes=mistakes)

    def score_suite(self, weights: Weights, options: AlphaMazeOptions) -> SuiteReport:
        bench = self._bench_for(options)

        def score_set(puzzles: Puzzle) -> BenchScores:
            answers = bench.answer(weights, [puzzles])
            return self._with_seen(summarise_replies(answers), [puzzles], answers, is_generated=True)

        return score_sets(puzzle_sets(), score_set)

    def predict(self, weights: Weights, sources: Sequence[Source], options: AlphaMazeOptions) -> list[PuzzleAnswer]:
        bench = self._bench_for(options)
        tables, numbers, places = load_puzzles(objects(sources), bench.problems)
        rows = sorted(zip(numbers, places, bench.answer(weights, tables), strict=True))
        return [answer.report(str(place)) for _, place, answer in rows]

    def mistakes(self, weights: Weights, most: int) -> list[PuzzleMistake]:
        tables, _, places = self.held_out("test")
        return self.bench.mistakes(tables, self.bench.answer(weights, tables), places)[:most]

    def solve(self, weights: Weights, given: Puzzle | None, options: AlphaMazeOptions) -> Solution:
        """Returns the model's judged answer to one puzzle. Without a puzzle, it takes a test maze."""
        bench = self._bench_for(options)
        if given and options.seed is not None and not bench.temperature:
            logging.warning("--seed has no effect on a greedy answer to a maze from a file.")
        puzzle = given or take(self._generate(bench, "test", dataclasses.replace(options, count=1, any_level=True)), 0)
        [answer] = bench.answer(weights, [stack([puzzle])])
        scene = Scene.of(as_maze(puzzle), answer.moves[: min(answer.moves_made, MAX_FRAMES)])
        return Solution(scene=scene.replace(ending=answer.describe()), **answer.report().to_dict())

    def export(self, weights: Weights, out: epath.Path, *, overwrite: bool) -> int:
        """Writes the model as a Hugging Face folder, and returns the number of parameters."""
        arrays = to_transformers(self.policy.plain(weights))
        sampler = self.bench.sampler(self.config.board)
        write_folder(out, files_to_export(self.model_files, sampler), arrays, overwrite=overwrite)
        return sum(array.size for array in arrays.values())

    def _bench_for(self, options: AlphaMazeOptions) -> Bench:
        if (options.temperature, options.max_tokens, options.seed) == (None, None, None):
            return self.bench  # It has its compiled programs already.
        return Bench(self.policy, options)

    def _board(self, options: AlphaMazeOptions) -> tuple[int, int]:
        if not options.family:
            return self.config.board
        with about("--family"):
            return puzzle_board(",".join(options.family))

    def _held_out(self, bench: Bench, split: HeldOut) -> PuzzleFiles:
        splits = self.splits if bench is self.bench else PuzzleSplits(self.config, self.provenance, bench)
        loaded = splits.from_files(split)
        if loaded:
            return loaded.records
        return PuzzleFiles([self._generate(bench, split, AlphaMazeOptions())], [], [])

    def _generate(self, bench: Bench, split: HeldOut, options: AlphaMazeOptions) -> Puzzle:
        data = self.config.data
        board = self._board(options)
        bench.problems(board)  # This refuses a board that the model cannot take.
        count = convert("--count", int, options.count or data.eval_size, 1, MAX_ROWS + 1)
        seed = data.seed if options.seed is None else options.seed
        mazebench = data.mazebench and board == MAZEBENCH_BOARD and not options.any_level
        return held_out_puzzles(board, count, seed, Split.named(split), mazebench=mazebench)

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
