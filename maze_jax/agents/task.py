"""What the tasks of trained players share: a pool of mazes to learn in, and scores from playing whole games."""

import dataclasses
import functools
import hashlib
import io
from collections.abc import Callable, Mapping
from typing import ClassVar

import jax
import numpy as np
from flax import nnx

from maze_jax.agents.hearing import Context
from maze_jax.aliases import Json, Tree
from maze_jax.config.options import RecordOptions
from maze_jax.config.players import PLAYER_METRIC, PlayerConfig
from maze_jax.env.maze import Maze, pad_maze, with_fields
from maze_jax.env.splits import Split
from maze_jax.errors import InputError, about
from maze_jax.game.evaluation import play_games
from maze_jax.game.mazes import generated_mazes, given_mazes
from maze_jax.game.players import Player
from maze_jax.game.results import GameScores, PlayerReport, summarise
from maze_jax.io.code import import_named
from maze_jax.nn.spec import ModuleSpec, Shapes
from maze_jax.reporting.reports import GIVEN, Scores, Section
from maze_jax.reporting.tables import Table
from maze_jax.runs.checkpoints import Arrays
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.objective import Weights
from maze_jax.training.task import HeldOut, Task
from maze_jax.world.data.family_mazes import family_mazes, open_whole

TRAINED_LAYOUTS = "trained_layouts.npy"
_PROBE_CONTEXT = {"size": [3, 4], "start": [1, 2], "counts": [1, 1, 2], "inventory": [1, 0, 0, -1, 2, -1]}


class PlayerScores(Scores, frozen=True, kw_only=True):
    """The scores of `records` games under the published protocol. `accuracy` is `rhae70` as a share."""

    INTERVAL: ClassVar[str] = "interval"
    METRIC: ClassVar[str] = PLAYER_METRIC

    rules: str = "game"
    rhae70: float
    success: float
    good: float
    groups: dict[str, GameScores]

    def blocks(self) -> list[Section]:
        rows = [[name, *scores.cells()] for name, scores in self.groups.items()]
        title = "" if self.rules == "game" else f"Under the {self.rules} rules, and not the game's"
        return [Table(GameScores.HEADER, rows, title), self.seen_text(), self.note]


@dataclasses.dataclass
class NetworkProbe:
    """The `CodeProbe` of a player's network. `run` calls each method of the network once, in a context."""

    name: str
    spec: ModuleSpec
    run: Callable[[Tree, Context], Tree]

    def inputs(self) -> Arrays:
        return {name: np.array(values, np.int32) for name, values in _PROBE_CONTEXT.items()}

    def outputs(self, weights: Weights, inputs: Arrays) -> Arrays:
        call = jax.jit(lambda parameters, context: self.run(self.spec.bind(parameters), context))
        results = jax.device_get(call(weights.trainable, Context(**inputs)))
        return {str(number): array for number, array in enumerate(jax.tree.leaves(results))}


class PlayerTask(Task[RecordOptions]):
    """The base of a player's task. A subclass names its network's base class, and gives `objective` and `player`."""

    config: PlayerConfig
    network_base: ClassVar[type]

    def player(self, weights: Weights) -> Player:
        """Returns the player with these weights."""
        raise NotImplementedError

    @functools.cached_property
    def spec(self) -> ModuleSpec:
        network = self.network_base
        name = self.config.model_name
        if self.config.has_own_model:
            with about("config.model.name"):
                found = import_named(name)
            if not (isinstance(found, type) and issubclass(found, network)):
                raise InputError(f"config.model.name: {name} is no subclass of {network.__module__}.{network.__name__}")
            network = found
        return ModuleSpec(lambda rngs: network(**self.config.sizes, rngs=rngs))

    @functools.cached_property
    def pool(self) -> Maze:
        """The training mazes, on a square canvas and with all their optional fields. The device generates them."""
        data = self.config.data
        families = open_whole(data.families, Split.TRAIN)
        mazes = with_fields(family_mazes(families, data.pool_size, Split.TRAIN, data.seed).mazes)
        side = max(*mazes.canvas, 4)
        return pad_maze(mazes, (side, side))

    @functools.cached_property
    def trained_layouts(self) -> np.ndarray:
        """The `layout_labels` of the pool. A run keeps them, since the pool takes a while to generate."""
        if TRAINED_LAYOUTS in self.stored_assets:
            return np.load(io.BytesIO(self.stored_assets[TRAINED_LAYOUTS]))
        return np.unique(layout_labels(self.pool))

    def assets(self) -> Mapping[str, bytes]:
        file = io.BytesIO()
        np.save(file, self.trained_layouts)
        return {TRAINED_LAYOUTS: file.getvalue()}

    def pool_provenance(self) -> Json:
        digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in jax.tree.leaves(self.pool)))
        return {"data": "generated", "data_digest": digest.hexdigest()}

    @property
    def scores_type(self) -> type[Scores]:
        return PlayerScores

    def init(self, key: jax.Array) -> Weights:
        return Weights(jax.jit(self.spec.init)(key), {})

    def shapes(self) -> Shapes:
        return self.spec.shapes

    def bind(self, weights: Weights) -> nnx.Module:
        return self.spec.bind(weights.trainable)

    def evaluate(self, weights: Weights, split: HeldOut) -> Scores:
        return self.score(weights, RecordOptions(split=split))

    def score(self, weights: Weights, options: RecordOptions) -> Scores:
        data = self.config.data
        split = GIVEN if options.data is not None else options.split or "test"
        if options.data is not None:
            mazes = given_mazes(options.data)
        else:
            seed = data.seed if options.seed is None else options.seed
            families = options.family or data.families
            mazes = generated_mazes(families, options.count or data.eval_size, Split.named(split), seed)
        games = play_games(mazes, self.player(weights), seed=0, saved=None, rules=data.rules)

        # The splits share no layout, so generated mazes need no look at the training pool.
        trained = self.trained_layouts if split == GIVEN else np.array([], bytes)
        return _scores(summarise(games, player="", split=split, seed=0, trained_layouts=trained), data.rules)


def _scores(report: PlayerReport, rules: str) -> PlayerScores:
    overall = GameScores(**{name: getattr(report, name) for name in GameScores.__struct_fields__})
    unfinished = next((game for game in report.games if game.is_unfinished), None)
    return PlayerScores(
        **_as_share(report),
        split=report.split,
        seen_records=report.seen_records,
        unseen=Scores(**_as_share(report.unseen)) if report.unseen else None,
        note=f"In {report.errors} of the games, as in {unfinished.source}, {unfinished.cause}" if unfinished else None,
        rules=rules,
        rhae70=report.rhae70,
        success=report.success,
        good=report.good,
        groups={"all": overall} | (report.groups if len(report.groups) > 1 else {}),
    )


def _as_share(scores: GameScores) -> Json:
    interval = scores.rhae70_interval
    bounds = [bound / 100 for bound in interval] if interval else None
    return {"accuracy": scores.rhae70 / 100, "interval": bounds, "records": scores.count}
