"""The three prediction tasks of AGI Maze: a walk's last cell, one step's cell, and the game's next sentence."""

import io
import json
import re
from collections.abc import Sequence
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, scorer
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver

from maze_jax.aliases import Json
from maze_jax.api.records import generate_records
from maze_jax.config.fields import convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import InputError
from maze_jax.inspect_tasks import prompts
from maze_jax.inspect_tasks.scoring import final_text, last_tagged, layout_name, mean_of, mean_over_layouts
from maze_jax.io.reader import as_sources, objects
from maze_jax.reporting.reports import GIVEN
from maze_jax.text.sentences import UNKNOWN, action_text, position_text, sentence_number, sentence_text
from maze_jax.world.answers import format_for
from maze_jax.world.data.dataset import WalkDataset, make_dataset
from maze_jax.world.data.jsonl import record_fields
from maze_jax.world.data.walks import walk_layouts
from maze_jax.world.scores.metrics import score_answers

Names = str | Sequence[str] | None
_FAMILIES = {"seq": "3x3-keys,4x4-keys,3x4-rivers", "per_step": "3x3-keys,4x4-keys,3x4-rivers", "text": "3x3-keys"}
_COUNTS = {"seq": 300, "per_step": 300, "text": 100}
_CELL = re.compile(r"\(?\s*(-?[0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*\)?")


@task
def seq(
    data: Names = None,
    family: Names = None,
    horizon: int | None = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
) -> Task:
    """From a map and some actions, name the cell where the walk ends."""
    dataset = _walks("seq", data, family=family, horizon=horizon, count=count, split=split, seed=seed)
    return _position_task(dataset, GIVEN if data else split or "test", may_hide_cell=False)


@task
def per_step(
    data: Names = None,
    family: Names = None,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
) -> Task:
    """From a map that shows the player partway through a game, and one action, name the next cell."""
    dataset = _walks("per_step", data, family=family, count=count, split=split, seed=seed)
    return _position_task(dataset, GIVEN if data else split or "test", may_hide_cell=True)


@task
def text(
    data: Names = None,
    family: Names = None,
    depth: int = 8,
    count: int | None = None,
    split: str | None = None,
    seed: int | None = None,
) -> Task:
    """From a map, the actions so far and the true earlier sentences, give the game's next sentence."""
    depth = convert("depth", int, depth, 1)
    horizon = None if data else depth
    dataset = _walks("text", data, depth, family=family, horizon=horizon, count=count, split=split, seed=seed)
    records = record_fields(dataset.walks, dataset.answers)
    truths = dataset.answers.texts(dataset.walks)
    layouts = walk_layouts(dataset.walks)
    samples = []
    for row, (record, sentences) in enumerate(zip(records, truths, strict=True)):
        map_block = record["trace"].partition("\n<START>")[0]
        actions = [action_text(action) for action in dataset.walks.actions[row, : len(sentences)].tolist()]
        metadata: Json = {"source": dataset.source(row), "layout": layout_name(layouts[row])}
        metadata |= {"actions": actions, "steps": len(actions)}
        samples.append(Sample(map_block, target=sentences, id=row + 1, metadata=metadata))
    return Task(
        MemoryDataset(samples, GIVEN if data else split or "test"),
        solver=predict_each_sentence(),
        scorer=exact_sentences(),
        version=prompts.VERSION,
    )


@solver
def predict_each_sentence() -> Solver:
    """Asks for each sentence in a new conversation, so that the model reads true earlier sentences and not its own."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        map_block = state.input_text
        earlier: list[str] = []
        answers: list[str] = []
        for action, truth in zip(state.metadata["actions"], state.target, strict=True):
            state.messages = [ChatMessageUser(content=prompts.sentence_prompt(map_block, [*earlier, action]))]
            state = await generate(state)
            answers = [*answers, _sentence_in(final_text(state.output))]
            state.store.set("answers", answers)
            earlier += [action, truth]
        return state

    return solve


@scorer(metrics=[mean_over_layouts("accuracy"), mean_of("no_answer")])
def exact_position() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        cell = _CELL.fullmatch(last_tagged("POS", final_text(state.output)) or "")
        answer = position_text(map(int, cell.groups())) if cell else ""
        is_right = score_answers([[answer]], [[target.text]]).item()
        return Score(value={"accuracy": float(is_right), "no_answer": float(not answer)}, answer=answer)

    return score


@scorer(
    metrics=[mean_over_layouts("accuracy", weight="steps"), mean_over_layouts("trace_accuracy"), mean_of("no_answer")]
)
def exact_sentences() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        answers: list[str] = state.store.get("answers", [])
        correct = score_answers([answers], [list(target)])[0]
        value = {
            "accuracy": float(correct.mean()),
            "trace_accuracy": float(correct.all()),
            "no_answer": 1 - sum(map(bool, answers)) / len(correct),
        }
        return Score(value=value, answer="\n".join(answers))

    return score


def _position_task(dataset: WalkDataset, split: str, *, may_hide_cell: bool) -> Task:
    layouts = walk_layouts(dataset.walks)
    samples = [
        Sample(
            prompts.position_prompt(record["input"], may_hide_cell=may_hide_cell),
            target=record["target"],
            id=row + 1,
            metadata={"source": dataset.source(row), "layout": layout_name(layouts[row])},
        )
        for row, record in enumerate(record_fields(dataset.walks, dataset.answers))
    ]
    return Task(MemoryDataset(samples, split), solver=generate(), scorer=exact_position(), version=prompts.VERSION)


def _sentence_in(reply: str) -> str:
    """Returns the reply's last TXT block, spelled as a record has it, or nothing."""
    sentence = last_tagged("TXT", reply)
    if sentence is None:
        return ""
    number = sentence_number(sentence)
    return f"<TXT>{sentence}</TXT>" if number == UNKNOWN else sentence_text(number)


@in_32_bits
def _walks(kind: str, data: Names, depth: int | None = None, **generator: Any) -> WalkDataset:
    """Reads `data` or, without it, the records that `generate_records` makes with these options."""
    options = {name: value for name, value in generator.items() if value is not None}
    if data is None:
        lines = io.BytesIO()
        defaults: Json = {"family": _FAMILIES[kind], "count": _COUNTS[kind], "split": "test"}
        generate_records(lines, task=kind, **(defaults | options))
        sources = [json.loads(line) for line in lines.getvalue().splitlines()]
    elif options:
        raise InputError(f"{next(iter(options))} does not apply to data, which names the records")
    else:
        sources = as_sources(data)
    dataset = make_dataset(objects(sources), format_for(kind), depth=depth)
    dataset.warn_of_wrong_labels()
    return dataset
