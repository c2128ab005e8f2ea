"""A stored run: its weights, its log, and all that can be asked of its model."""

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
import numpy as np
from flax import nnx

from maze_jax.aliases import Json
from maze_jax.api.exporting import export_file
from maze_jax.api.outputs import output_folder
from maze_jax.api.products import alphamaze_task, final_map_task, world_model, world_task
from maze_jax.config.alphamaze import AlphaMazeOptions
from maze_jax.config.fields import convert
from maze_jax.config.options import RecordOptions, parse_options
from maze_jax.config.players import PlayerConfig
from maze_jax.config.world import WalkOptions, WorldConfig
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.io.guard import outputs_guarded
from maze_jax.io.reader import Fields, Source, as_sources, read_one
from maze_jax.io.storage import is_remote
from maze_jax.nn.spec import Parameters
from maze_jax.reporting.reports import Predictions, Scores, Written
from maze_jax.runs.builtin import is_builtin
from maze_jax.runs.model_file import ExportedState, find_run
from maze_jax.runs.state import RunState
from maze_jax.scoring.suite import SuiteReport
from maze_jax.training.result import Result
from maze_jax.training.stored import StoredRun, open_state

if TYPE_CHECKING:
    from maze_jax.alphamaze.scores import Solution
    from maze_jax.final_map.playing import PlanReport
    from maze_jax.world.analysis.interventions import InterventionReport
    from maze_jax.world.analysis.probes import ProbeReport
    from maze_jax.world.playing.outcomes import PlayReport

T = TypeVar("T")
Data = Source | Iterable[Source]


class Run:
    """A run, from `train` or `load_run`. It keeps the weights, log and result that its folder had at that time.

    Where a method takes `data`, that is the name of a file, a glob or a folder, a list of those, or a list of records.
    """

    def __init__(self, state: RunState, stored: StoredRun, result: Result | None = None) -> None:
        # The path is made absolute, so that the run is still found after the program changes its directory.
        is_local = not (is_remote(state.path) or is_builtin(state.path))
        store = find_run(Path(state.path).absolute() if is_local else state.path)
        self._state = dataclasses.replace(state, path=store.path)
        self._stored = stored
        self._config = stored.task.config
        self._history = _read_now(store.metrics)
        self._samples = _read_now(store.samples)
        self._result = _read_now(lambda: result or Result.read(self._state, stored.task))

    def __repr__(self) -> str:
        return f"<Run {self.workdir!r}: {self._config.model_name} on {self._config.task}>"

    @property
    def workdir(self) -> str:
        """The run's folder or file, or its name if it is built in."""
        return str(self._state.path)

    @property
    def config(self) -> Json:
        """Every config key, in nested dictionaries."""
        return dataclasses.asdict(self._config)

    @property
    def step(self) -> int:
        """The step that the weights are from."""
        return self._stored.step

    @property
    def history(self) -> list[Json]:
        """The log: a dictionary for each logged `step`, with `loss`, `accuracy`, `valid/accuracy` and others."""
        return self._history()

    @property
    def samples(self) -> list[Json]:
        """For GRPO, a few completions of each logged `step`, with their `Prompt`, `reward` and `solved`."""
        return self._samples()

    @property
    def result(self) -> Result | None:
        """The scores and the cost of training, once it has finished."""
        return self._result()

    @property
    def card(self) -> Json | None:
        """For a built-in model: the `command` that trained it, and its `scores`, each with a command of its own."""
        if not isinstance(self._state, ExportedState):
            return None
        return msgspec.to_builtins(self._state.contents.description.card)

    @property
    def weights(self) -> Parameters:
        """A copy of the model's arrays, by name."""
        task, (trainable, frozen), _ = self._stored
        names = task.shapes() or trainable
        return {name: array.copy() for name, array in (frozen | trainable).items() if name in names}

    @property
    @in_32_bits
    def model(self) -> nnx.Module:
        """The Flax module with those weights, and with dropout off."""
        return self._stored.task.bind(self._stored.weights)

    @in_32_bits
    def evaluate(self, data: Data | None = None, **options: object) -> Scores:
        """Scores the model. Without arguments, it scores the run's own test split.

        Args:
            data: the records to score.
            **options: those of the run's task, named as the flags that `maze-jax eval --help` lists, such as
                `split="valid"` or `family="16x16-rivers"`. `mistakes=True` adds the wrong records to the report.
        """
        task, weights, step = self._stored
        parsed = parse_options(task.config.task, "eval", {"data": data, **options})
        return task.score(weights, parsed).replace(step=step)

    @in_32_bits
    def evaluate_suite(self, **options: object) -> SuiteReport:
        """Scores the model on each set of the fixed suite.

        Args:
            **options: those options of `evaluate` that say how the model answers, such as `free_running`.
        """
        task, weights, step = self._stored
        parsed = parse_options(task.config.task, "suite", options)
        return task.score_suite(weights, parsed).replace(step=step)

    def predict(self, records: Data) -> list[str]:
        """Returns the text of the whole answer to each record.

        Args:
            records: the records, whose targets may be absent. A language model with a memory answers a record's
                `question`.
        """
        if isinstance(records, Iterable) and not isinstance(records, str | Mapping):
            records = list(records)
            if not records:
                return []
        return [each.prediction for each in self.predictions(records).predictions]

    @in_32_bits
    def predictions(self, data: Data, **options: object) -> Predictions:
        """Returns the answers as `predict` does, each with its source and, for AlphaMaze, its moves and verdict.

        Args:
            data: the records, whose targets may be absent.
            **options: those of the run's task, named as the flags that `maze-jax predict --help` lists.
        """
        task, weights, _ = self._stored
        parsed = parse_options(task.config.task, "predict", options)
        lines = task.predict(weights, as_sources(data), parsed)
        return Predictions(len(lines), lines)

    @in_32_bits
    def frames(self, record: Fields) -> np.ndarray:
        """Returns the model's memory at the start and after each action: [actions + 1, height, width, channels].

        A run of the `final_map` task gives its predicted maps instead, as characters: [actions + 1, height, width].

        Args:
            record: one record, as `make_record` gives it. Its target may be absent.
        """
        map_task = final_map_task(self._stored.task)
        if map_task:
            return map_task.frames(self._stored.weights, record)
        task, parameters = world_model(self._stored, "frames")
        from maze_jax.world.analysis.memory import frames_along, one_walk

        return np.asarray(frames_along(task.predictor, parameters, one_walk(task.predictor, record)).values)

    @in_32_bits
    def belief(self, record: Fields, after: int | None = None) -> np.ndarray:
        """Returns the model's probability that the player is on each cell: [rows, columns], scaled to sum to 1.

        Args:
            record: one record, as `make_record` gives it. Its target may be absent.
            after: how many of its actions have been taken. The default is all.
        """
        task = world_task(self._stored.task, "belief")
        from maze_jax.world.analysis.memory import beliefs_along, one_walk

        beliefs = beliefs_along(task.predictor, self._stored.weights.trainable, one_walk(task.predictor, record))
        if beliefs is None:
            raise InputError(f"the {task.config.model.name} model has no belief about the cell in this task")
        belief = beliefs[-1 if after is None else convert("after", int, after, 0, len(beliefs))].astype(np.float64)
        if not belief.sum():
            raise InputError("the model gives every cell a probability of 0; has it been trained?")
        return belief / belief.sum()

    @in_32_bits
    def probe(
        self,
        *,
        family: str | Sequence[str] | None = None,
        horizon: int | None = None,
        count: int = 2000,
        seed: int | None = None,
        depth: int | None = None,
    ) -> "ProbeReport":
        """Fits linear probes for the position, the walls and the inventory to each frame of the memory.

        Args:
            family: the family of the mazes. The default is the run's held-out families.
            horizon: the number of actions in each walk. The default is the run's longest.
            count: the number of walks to fit on. As many others are scored.
            seed: the seed of the walks. The default is the run's `data.seed`.
            depth: for traces, the number of actions in each.
        """
        task, parameters = world_model(self._stored, "probe")
        given = {"family": family, "horizon": horizon, "count": count, "seed": seed, "depth": depth}
        options = parse_options(task.config.task, "eval", given)
        from maze_jax.world.analysis.probes import probe

        return probe(task, parameters, self.step, options)

    @in_32_bits
    def intervene(
        self,
        *,
        at: int | None = None,
        cells: str | None = None,
        channels: str | None = None,
        family: str | Sequence[str] | None = None,
        horizon: int | None = None,
        count: int = 1000,
        seed: int | None = None,
    ) -> "InterventionReport":
        """Transplants or silences part of the memory in mid-walk, and sees what the answer follows.

        Args:
            at: the number of actions after which the memory is edited. The default is half of them.
            cells: the cells to edit: `all`, `players`, `others`, or a list such as `0,1/1,1`. The default is each of
                the first three in turn.
            channels: the channels to edit, such as `0,2-5`. The default is all.
            family: the family of the mazes. The default is the run's held-out families.
            horizon: the number of actions in each walk. The default is the run's longest.
            count: the number of walks.
            seed: the seed of the walks. The default is the run's `data.seed`.
        """
        stored = self._stored
        task = world_task(stored.task, "intervene")
        options = WalkOptions.of(family=family, horizon=horizon, count=count, seed=seed)
        at = convert("at", int | None, at, 1)
        # A single channel may be given as a number.
        cells = None if cells is None else str(cells)
        channels = None if channels is None else str(channels)
        from maze_jax.world.analysis.interventions import intervene

        return intervene(task, stored.weights.trainable, stored.step, options, at, cells, channels)

    @in_32_bits
    def play(
        self,
        mazes: Maze | Source | Iterable[Maze | Source] | None = None,
        *,
        max_steps: int | None = None,
        family: str | Sequence[str] | None = None,
        count: int | None = None,
        seed: int | None = None,
    ) -> "PlayReport | PlanReport":
        """Plans a win in each maze with the model's own predictions, and plays the plan in the real game.

        Args:
            mazes: `Maze`s, maps, bundles or records, or files or folders of those. The default is test mazes.
                A run of the `final_map` task takes files of levels.
            max_steps: the budget of actions. The default is a bundle's own, or else the usual one for the board.
            family: the family of the test mazes, such as `12x12-rivers-winnable`.
            count: the number of test mazes. The default is 100.
            seed: the seed of the test mazes. The default is the run's `data.seed`.
        """
        task, weights, step = self._stored
        options = RecordOptions.of(family=family, count=count, seed=seed)
        budget = convert("max_steps", int | None, max_steps, 1)
        map_task = final_map_task(task)
        if map_task:
            files = None if mazes is None else as_sources(mazes)  # type: ignore[arg-type]
            return map_task.play(weights, files, options, budget).replace(step=step)
        if isinstance(task.config, PlayerConfig):
            raise InputError(f"this run plays with the map hidden: score it with --player={self.workdir}")
        if not isinstance(task.config, WorldConfig):
            raise InputError(f"a run of the {task.config.task} task cannot plan: it does not predict where moves lead")
        if mazes is not None:
            options.refuse(options.generating, "mazes that are given")
        from maze_jax.world.playing.games import play

        return play(world_task(task, "play"), weights.trainable, mazes, options, budget).replace(step=step)

    @in_32_bits
    def solve(
        self, maze: Source | None = None, *, seed: int | None = None, temperature: float | None = None
    ) -> "Solution":
        """Has an AlphaMaze model solve one maze, and judges its answer.

        Args:
            maze: a record, a maze's text, or a file that holds one of those. The default is a test maze.
            seed: the seed that picks the test maze and the samples.
            temperature: the sampling temperature, where 0 is greedy. The default is the run's `data.temperature`.
        """
        task = alphamaze_task(self._stored.task, "solve")
        from maze_jax.alphamaze.text.bare import parse_bare_puzzle
        from maze_jax.alphamaze.text.records import parse_puzzle_record

        given = None if maze is None else read_one(maze, parse_puzzle_record, parse_bare_puzzle).puzzle
        return task.solve(self._stored.weights, given, AlphaMazeOptions.of(seed=seed, temperature=temperature))

    @in_32_bits
    @outputs_guarded()
    def export(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> Written:
        """Writes a world model or a player as one file that `load_run` opens, or AlphaMaze's for `transformers`.

        Args:
            out: a `.safetensors` file or, for AlphaMaze, a folder.
            overwrite: replace a model that is there.
        """
        if self._stored.task.EXPORTS_ONE_FILE:
            return export_file(self._stored, self._state, self.history, out, overwrite=overwrite)
        task = alphamaze_task(self._stored.task, "export")
        path = output_folder(out, "*.safetensors*", "config.json", "generation_config.json", "tokenizer*", "chat_*")
        self._state.inputs.check()
        count = task.export(self._stored.weights, path, overwrite=overwrite)
        message = f"Exported {count:,} parameters, from step {self.step:,}, to {path}"
        return Written(message=message, out=str(path), parameters=count, step=self.step)


@in_32_bits
def load_run(workdir: str | os.PathLike[str], checkpoint: str | None = None, *, trust_code: bool = False) -> Run:
    """Opens a stored run.

    Args:
        workdir: the run's folder, a file from `Run.export`, or `builtin:NAME`.
        checkpoint: which weights to load: `best`, `last`, or `first` for those before training. The default is
            `config.select`.
        trust_code: whether to import the code that the run names, even if you did not train it.
    """
    state = find_run(workdir).read()
    return Run(state, open_state(state, checkpoint, trust_code=trust_code))


def _read_now(read: Callable[[], T]) -> Callable[[], T]:
    """Returns a function that gives a copy of what was read. A damaged file is refused only when it is asked for."""
    try:
        value = read()
    except InputError as error:
        message = str(error)

        def refuse() -> T:
            raise InputError(message)

        return refuse
    return lambda: copy.deepcopy(value)
