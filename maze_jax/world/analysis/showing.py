"""The walk that `show` draws, and a model's memory along it."""

from collections.abc import Sequence

import numpy as np

from maze_jax.config.families import Family
from maze_jax.config.world import WalkOptions
from maze_jax.env.cells import Action
from maze_jax.env.maze import Maze, plain_maze
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Place
from maze_jax.nn.spec import Parameters
from maze_jax.reporting.scene import Scene
from maze_jax.text.map_parser import parse_maps
from maze_jax.text.maps import parse_map
from maze_jax.text.sentences import parse_actions
from maze_jax.trees import take
from maze_jax.world.analysis.memory import beliefs_along, frames_along
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.family_mazes import family_mazes, open_whole
from maze_jax.world.data.own_worlds import open_families
from maze_jax.world.data.records import parse_record
from maze_jax.world.data.stacking import stack_records
from maze_jax.world.data.stream import Stream
from maze_jax.world.predictor import Predictor
from maze_jax.world.task import WorldTask

_USUAL_FAMILY = Family(3, 4, "rivers", horizon=8)


def generated_walk(task: WorldTask | None, options: WalkOptions) -> tuple[Maze, Sequence[int]]:
    """Returns a test maze and a walk in it, of the family that the options name or else of the run's."""
    default = _USUAL_FAMILY
    if task:
        default = max(task.config.sets("eval_families"), key=lambda each: each.horizon or 0)
    family = Family.parse(",".join(options.family)) if options.family else default
    sized = Family.parse(f"{family.name}-{options.horizon or family.horizon or default.horizon}step")
    seed = options.seed or 0
    if sized.is_stage and task is None:  # Only a model needs a maze without a boat or grenades.
        mazes = family_mazes(open_whole([sized.name], Split.TEST), 1, Split.TEST, seed).mazes
        return take(mazes, 0), np.random.default_rng(seed).integers(len(Action), size=sized.horizon).tolist()
    stream = Stream(
        open_families([sized], Split.TEST, task.splits.open_world if task else None),
        "text" if task and task.config.is_text else "seq",
    )
    walk = take(stream.first(1, seed, Split.TEST), 0)
    return walk.maze, walk.actions[: walk.length].tolist()


def recorded_walk(fields: Fields, *, keeps_walk: bool) -> tuple[Maze, Sequence[int]]:
    """Returns a record's maze and actions. Its answers settle what `S` hides, unless another walk will be shown."""
    record = parse_record(fields)
    if not (record.is_answered and keeps_walk):
        return parse_map(record.map.text), record.actions
    parse_maps([record.map])  # So that a fault is named without a second place.
    return take(stack_records([Place("", 1)], [record]).maze, 0), record.actions


def with_memory(scene: Scene, predictor: Predictor, parameters: Parameters) -> Scene:
    """Returns the scene with the model's frames, and its belief if it has one."""
    if not scene.actions:
        raise InputError("a model needs a walk: give --actions, such as up,left")
    walks = predictor.answers.walk_in(plain_maze(scene.maze), parse_actions(scene.actions))
    predictor.check_dataset(WalkDataset(walks, lambda row: "the walk", np.zeros(1), predictor.answers))
    values_FHWD, cells_HW2 = frames_along(predictor, parameters, walks)
    # A canvas may be larger than the board. Only the places on it are drawn, so that each lies over its own cell.
    on_board_HW = np.all(cells_HW2 < walks.maze.size[0], -1)
    return scene.replace(
        frames_FHWD=np.asarray(values_FHWD, np.float32)[:, : on_board_HW.any(1).sum(), : on_board_HW.any(0).sum()],
        frames_lie_on_board=bool(np.all(cells_HW2 >= 0)),
        beliefs=beliefs_along(predictor, parameters, walks),
    )
