"""A world model's answers along a walk in a drawn maze, beside the truth."""

import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.maze import Maze
from maze_jax.game.session import Session
from maze_jax.models.tokens import answer_text
from maze_jax.nn.spec import Parameters, in_precision
from maze_jax.page.games import rounded
from maze_jax.page.steps import Step, replay
from maze_jax.text.map_text import MapFault, align, cut_out
from maze_jax.text.maps import parse_map
from maze_jax.text.sentences import ABSENT, position_text, sentence_number, sentence_text
from maze_jax.trees import stack
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Walk
from maze_jax.world.predictor import Predictor

MAX_SIDE = 16
MAX_ACTIONS = 128
_SHOWN_CHANNELS = 16
_ACTIONS_STEP = 64  # Walks are padded to a multiple of this, so that a step seldom compiles.
_KEPT_PROGRAMS = 16
_KEPT_ANSWERS = 1024
_POSITION = re.compile(r"<POS>\((-?[0-9]{1,3}), (-?[0-9]{1,3})\)</POS>")


class _Answer(NamedTuple):
    """What a model makes of a walk. `memory` is the first channels of its last frame, and their number in all."""

    text: str
    is_right: bool
    belief: np.ndarray | None
    memory: tuple[np.ndarray, int] | None


def aligned_map(text: str) -> str:
    """Returns the map in a person's text, with its lines repaired. It may still break a rule of the game."""
    drawn = align(cut_out(text)[0])
    if max(drawn.size) > MAX_SIDE:
        raise MapFault("the map has {} by {} cells, but the page takes {} a side".format(*drawn.size, MAX_SIDE))
    return drawn.text.removeprefix("\n")


class ShownModel:
    """A world model that the page offers."""

    def __init__(self, predictor: Predictor, parameters: Parameters) -> None:
        self._predictor = predictor
        self._parameters = jax.device_put(parameters)
        self._lock = threading.Lock()
        self._answers: dict[tuple[str, tuple[str, ...]], _Answer] = {}
        # A function for each shape, so that the programs of the shapes that are dropped here are freed.
        self._program: Callable = functools.lru_cache(maxsize=_KEPT_PROGRAMS)(
            lambda shape: jax.jit(functools.partial(_apply, predictor))
        )

    def about(self) -> Json:
        """Returns what the model reads and what it answers."""
        return {"writes_sentences": self._predictor.config.is_text, "reads_map": not self._predictor.is_blind}

    def along(self, map_text: str, actions: Sequence[str]) -> Json:
        """Returns each step with the model's answer, and the model's belief and memory after the last."""
        maze = parse_map(map_text)
        steps = replay(Session(maze), actions)
        with self._lock:
            answers = [self._answer(map_text, maze, steps[:length]) for length in range(len(steps) + 1)]
        last = answers[-1]
        memory = None
        if last.memory is not None:
            memory = {"channels": rounded(np.moveaxis(last.memory[0], -1, 0)), "count": last.memory[1]}
        return {
            "steps": [step.revealed() | _prediction(answer) for step, answer in zip(steps, answers[1:], strict=True)],
            "belief": None if last.belief is None else rounded(last.belief),
            "memory": memory,
        }

    def _answer(self, map_text: str, maze: Maze, steps: list[Step]) -> _Answer:
        """Each request repeats the walk so far, so the answers to its earlier steps are kept."""
        key = map_text, tuple(step.action for step in steps)
        if key not in self._answers:
            if len(self._answers) == _KEPT_ANSWERS:
                del self._answers[next(iter(self._answers))]
            self._answers[key] = self._ask(_walk_of(maze, steps))
        return self._answers[key]

    def _ask(self, walk: Walk) -> _Answer:
        answers = self._predictor.answers
        walks = stack([walk])
        self._predictor.check_dataset(WalkDataset(walks, lambda row: "this walk", np.zeros(1), answers))
        program = self._program((walk.maze.canvas, len(walk.actions)))
        tokens, position, belief, frame = jax.device_get(program(self._parameters, walk))
        if answers.is_trace:
            text = answer_text(tokens.tolist())
            truth = sentence_text(int(walk.sentences[walk.length - 1]))
        else:
            [[text]] = answers.decoded_texts(tokens[None], walks)
            truth = position_text(position.tolist())
        memory = None
        if frame is not None:
            values_HWD, cells_HW2 = frame
            # A model's canvas may be larger than the board.
            on_board_HW = np.all(cells_HW2 < walk.maze.size, -1)
            shown = values_HWD[: on_board_HW.any(1).sum(), : on_board_HW.any(0).sum(), :_SHOWN_CHANNELS]
            memory = shown.astype(np.float32), values_HWD.shape[-1]
        return _Answer(text, text == truth, belief, memory)


def _apply(predictor: Predictor, parameters: Parameters, walk: Walk) -> Tree:
    """Returns the tokens of the last answer, the position that counts as right, the belief and the last frame."""
    with in_precision(predictor.config):
        model = predictor.spec.bind(parameters)
        example = predictor.encode(walk)
        if example.is_trace:
            # The model hears the true earlier sentences, but not the one that it is asked for.
            question = walk.replace(sentences=walk.sentences.at[walk.length - 1].set(ABSENT))
            tokens = model.decode(predictor.encode(question))
        else:
            tokens = predictor.answers.decode(model, functools.partial(predictor.encode, walk), walk, 0)
        heard = example if example.is_trace else example.without_answers()
        frames = model.frames(heard)
        frame = None if frames is None else (frames.values[walk.length], frames.cells)
        return tokens, example.position, model.belief(heard), frame


def _walk_of(maze: Maze, steps: list[Step]) -> Walk:
    padded = max(1, -(-len(steps) // _ACTIONS_STEP)) * _ACTIONS_STEP
    actions = np.zeros(padded, np.int8)
    actions[: len(steps)] = [ACTION_WORDS.index(step.action) for step in steps]
    sentences = np.full(padded, ABSENT, np.int16)
    sentences[: len(steps)] = [sentence_number(step.text) for step in steps]
    position = np.array(steps[-1].route[-1] if steps else maze.start, np.int32)
    fields: list[Tree] = [actions, np.int32(len(steps)), position, sentences]
    return Walk(maze, *fields)


def _prediction(answer: _Answer) -> Json:
    position = _POSITION.fullmatch(answer.text)
    return {
        "answer": re.sub("</?(POS|TXT)>", "", answer.text),
        "answer_cell": [int(number) for number in position.groups()] if position else None,
        "is_right": answer.is_right,
    }
