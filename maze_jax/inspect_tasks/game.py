"""The hidden game under the published protocol, as one conversation for each maze."""

from collections.abc import Sequence

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from maze_jax.aliases import Json
from maze_jax.api.playing import choose_mazes
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import about
from maze_jax.game.mazes import ChosenMaze
from maze_jax.game.players import GaveUp
from maze_jax.game.protocol import CUT_OFF, MAX_INVALID_IN_A_ROW, Attempt, play_game, start_message
from maze_jax.game.results import PlayedGame
from maze_jax.game.session import Session
from maze_jax.inspect_tasks import prompts
from maze_jax.inspect_tasks.scoring import final_text, last_tagged, layout_name, mean_of, mean_over_layouts
from maze_jax.reporting.reports import GIVEN
from maze_jax.scoring.overlap import layout_labels
from maze_jax.text.bundle_writer import bundle_of
from maze_jax.text.bundles import parse_bundle
from maze_jax.trees import stack


@task
def hidden_game(
    data: str | Sequence[str] | None = None,
    family: str | Sequence[str] | None = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
) -> Task:
    """Win a maze that cannot be seen, in few steps. The mazes are those that `maze-jax play` takes."""
    mazes = in_32_bits(choose_mazes)(data, family=family, count=count, split=split, seed=seed)
    samples = [_sample(number, chosen) for number, chosen in enumerate(mazes, 1)]
    return Task(
        MemoryDataset(samples, GIVEN if data else split or "test"),
        solver=take_turns(),
        scorer=published_protocol(),
        version=prompts.VERSION,
    )


@solver
def take_turns() -> Solver:
    """Answers each of the model's actions with the game's text and the inventory, until the protocol ends the game."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        session = Session(parse_bundle(state.metadata["bundle"]))
        words: list[str] = []
        steps = 0
        invalid_in_a_row = 0
        while not session.won and steps < CUT_OFF * session.budget and invalid_in_a_row < MAX_INVALID_IN_A_ROW:
            state = await generate(state)
            if state.output.stop_reason == "model_length":  # The conversation no longer fits the model.
                break
            reply = final_text(state.output)
            word = (last_tagged("action", reply) or reply).strip().lower()
            words = [*words, word]
            state.store.set("words", words)  # At each turn, since one of Inspect's limits may end the sample here.
            if word in session.actions:
                steps += 1
                invalid_in_a_row = 0
                text = session.step(word)["text"]
            else:
                invalid_in_a_row += 1
                text = f"That is not an action. End with one of these in <action> tags: {', '.join(session.actions)}."
            state.messages.append(ChatMessageUser(content=prompts.game_reply(text, session.inventory)))
        return state

    return solve


@scorer(
    metrics=[
        mean_over_layouts("rhae70", scale=100, by="group"),
        mean_over_layouts("success"),
        mean_over_layouts("good"),
        mean_of("unfinished"),
    ]
)
def published_protocol() -> Scorer:
    """Plays the model's words again, as any player's, so that its scores are those of `maze-jax play`."""

    async def score(state: TaskState, target: Target) -> Score:
        maze = parse_bundle(state.metadata["bundle"])
        player = _Replay(state.store.get("words", []))
        attempt = Attempt()
        play_game(Session(maze), player, 0, attempt)
        if player.ran_out:
            attempt.cause = "the model's context, or a limit of the evaluation, ended the game"
        game = PlayedGame.of(int(state.sample_id), ChosenMaze(state.metadata["source"], None, maze), attempt)
        value = {
            "rhae70": game.rhae70,
            "success": float(game.success),
            "good": float(game.good),
            "unfinished": float(game.is_unfinished),
        }
        return Score(value=value, answer=" ".join(game.actions), explanation=game.outcome(), metadata=game.to_dict())

    return score


class _Replay:
    """A player that says these words in turn."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = iter(words)
        self.ran_out = False

    def begin(self, start: Json) -> str:
        return self.act(start)

    def act(self, reply: Json) -> str:
        word = next(self._words, None)
        if word is None:
            self.ran_out = True
            raise GaveUp
        return word


def _sample(number: int, chosen: ChosenMaze) -> Sample:
    """The metadata has the maze and its budget, for the solver and the log. The model sees only the messages."""
    with about(chosen.source):
        bundle = bundle_of(chosen.maze)
        maze = parse_bundle(bundle)
    metadata = {
        "source": chosen.source,
        "group": PlayedGame.of(number, chosen, Attempt()).group,
        "layout": layout_name(layout_labels(stack([maze]))[0]),
        "bundle": bundle,
    }
    return Sample(prompts.game_prompt(start_message(Session(maze).opening())), id=number, metadata=metadata)
