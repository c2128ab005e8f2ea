"""What GRPO pays for a completion, inside the compiled step. Shapes: B prompts, G completions of T tokens, K parts."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.judge import Verdict, judge, stack_routes
from maze_jax.alphamaze.own_reward import OwnReward, PosedMaze
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.problems import Problem, Problems
from maze_jax.alphamaze.published_rewards import PUBLISHED_REWARDS, Attempt, published_reward
from maze_jax.alphamaze.puzzles import Puzzle, Route
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import answered_route
from maze_jax.config.alphamaze import GrpoSettings
from maze_jax.env.cells import ACTION_WORDS, Side
from maze_jax.env.paths import distances
from maze_jax.trees import take

_JUDGE_REWARD = {"solved": 1.0, "shortest": 0.25}


class Rewards:
    def __init__(self, policy: Policy, stream: Problems, settings: GrpoSettings) -> None:
        self._policy = policy
        self._maze_tokens = stream.maze_tokens
        self._name = settings.reward
        self._needs_thinking = stream.reply != "direct"
        self.own = OwnReward(settings.reward) if settings.has_own_reward else None
        self.parts = ("own",) if self.own else tuple(PUBLISHED_REWARDS.get(settings.reward, _JUDGE_REWARD))

    def __call__(self, problems: Problem, completions_BGT: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the parts [B, G, K], and which completions solve their maze."""
        is_judged = self._name == "judge"
        shape = completions_BGT.shape[:2]
        if is_judged and self._policy.vocabulary.is_maze_tokens:  # A program without a call to the host can be cached.
            route_of = functools.partial(answered_route, needs_thinking=self._needs_thinking)
            routes = jax.vmap(jax.vmap(route_of))(completions_BGT)
        else:
            like = [((*shape, len(self.parts)), np.float32), (completions_BGT.shape, np.int8), (shape, np.int32)]
            results = [jax.ShapeDtypeStruct(*pair) for pair in like]
            to_go = jax.vmap(distances)(problems.puzzle.maze.sides, problems.puzzle.target)
            parts, *read = jax.pure_callback(
                self._read, results, completions_BGT, problems.puzzle, problems.solution, problems.grid, to_go
            )
            routes = Route(*read)
        solved = jax.vmap(jax.vmap(judge, (None, 0)))(problems.puzzle, routes)[0] == Verdict.SOLVED
        if is_judged:
            shortest = solved & (routes.length == problems.solution.length[:, None])
            parts = jnp.stack([solved, shortest], -1) * jnp.array(list(_JUDGE_REWARD.values()))
        return parts, solved

    def _read(self, completions_BGT: jax.Array, *posed: Tree) -> list[np.ndarray]:
        """Runs on the host.

        Decodes the completions, and returns their rewards' parts, their moves and their lengths.
        """
        *shape, width = completions_BGT.shape
        parts = []
        answers = []
        posed = jax.tree.map(np.asarray, posed)
        for row, group in enumerate(np.asarray(completions_BGT).tolist()):
            maze = self._posed(*take(posed, row))
            for text in map(self._policy.vocabulary.completion, group):
                parts.append(self._pay(maze, text))
                answers.append(self._policy.moves(text))
        routes: Tree = stack_routes(answers, width)
        return [x.reshape(*shape, *x.shape[1:]) for x in (np.array(parts, np.float32), routes.moves, routes.length)]

    def _pay(self, maze: PosedMaze, completion: str) -> list[float]:
        if self.own:
            return [self.own(maze, completion)]
        if self._name == "judge":  # It pays on the device.
            return [0.0] * len(self.parts)
        spelling = self._maze_tokens.spelling
        solution = "".join(strings.token(word, spelling) for word in maze.solution)
        return published_reward(self._name, Attempt(completion, solution, spelling))

    def _posed(self, puzzle: Puzzle, solution: Route, grid: np.ndarray, to_go: np.ndarray) -> PosedMaze:
        return PosedMaze(
            text=self._maze_tokens.text(grid.tolist()),
            origin=tuple(puzzle.maze.start.tolist()),
            target=tuple(puzzle.target.tolist()),
            solution=tuple(ACTION_WORDS[move] for move in solution.moves[: solution.length]),
            is_open=np.asarray(puzzle.maze.sides == Side.OPEN),
            distances=to_go,
            needs_thinking=self._needs_thinking,
        )
