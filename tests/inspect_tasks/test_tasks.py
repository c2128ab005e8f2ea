"""The tasks under Inspect itself, with its mock model and with an OpenAI-style endpoint on loopback."""

import http.server
import json
import re
import threading
import tomllib

import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model

import maze_jax
from maze_jax import inspect_tasks
from maze_jax.alphamaze.text import strings
from maze_jax.errors import InputError
from maze_jax.game.mazes import given_mazes, mazes_digest
from maze_jax.text.bundle_writer import bundle_of
from maze_jax.text.bundles import parse_bundle
from tests.support import ROOT, SNAKE, position_record, write_lines

pytestmark = pytest.mark.slow

WAY = "<|right|><|right|><|down|>"
CORRIDOR = """\
+---+---+---+
| S   K   T  \n\
+   +---+---+
|           |
+---+---+---+"""


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Runs a task, and returns its metrics and its samples."""
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):  # Inspect keeps traces there.
        monkeypatch.setenv(name, str(tmp_path / "home"))

    def run(task, model, **options):
        [log] = inspect_ai.eval(task, model=model, log_dir=str(tmp_path / "logs"), display="none", **options)
        assert log.status == "success", log.error
        return {name: each.value for name, each in log.results.scores[0].metrics.items()}, log.samples

    return run


def mock(reply_to):
    """A model whose reply is a function of the messages' texts. A pair is a text and its stop reason."""

    def output(messages, *_):
        reply = reply_to([message.text for message in messages])
        text, reason = (reply, "stop") if isinstance(reply, str) else reply
        result = ModelOutput.from_content("mockllm", text, stop_reason=reason)
        result.usage = ModelUsage()  # Else the mock would download a tokenizer to count with.
        return result

    return get_model("mockllm/model", custom_outputs=output)


def in_turn(*replies):
    remaining = iter(replies)
    return mock(lambda texts: next(remaining))


def test_the_entry_point_names_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["inspect_ai"] == {"maze_jax": inspect_tasks.__name__}


def test_positions_get_the_score_and_the_interval_of_eval(evaluate, tmp_path):
    options = {"family": "2x3-keys", "horizon": 2, "count": 12}
    task = inspect_tasks.seq(**options)
    answers = [sample.target if number % 3 else "<POS>(9, 9)</POS>" for number, sample in enumerate(task.dataset)]
    replies = {sample.input: answer for sample, answer in zip(task.dataset, answers, strict=True)}
    chatty = mock(lambda texts: f"Not <POS>(8, 8)</POS>, but {replies[texts[0]].replace(', ', ',')}. Good luck!")
    metrics, _ = evaluate(task, chatty)

    maze_jax.generate_records(tmp_path / "test.jsonl", split="test", **options)
    predictions = [{"prediction": replies[sample.input]} for sample in task.dataset]
    ours = maze_jax.score_predictions(predictions, tmp_path / "test.jsonl")
    assert 0 < ours.accuracy < 1 and task.dataset.name == "test"
    assert [metrics[f"accuracy{end}"] for end in ("", "_low", "_high")] == pytest.approx(
        [ours.accuracy, *ours.interval]
    )


def test_a_position_in_reasoning_that_was_cut_off_is_no_answer(evaluate, tmp_path):
    task = inspect_tasks.per_step(str(write_lines(tmp_path / "steps.jsonl", [position_record()] * 4)))
    right = "<POS>(1, 2)</POS>"
    model = in_turn(right, (f"Perhaps {right}, or", "max_tokens"), f"<think>{right}", "(1, 2)")
    metrics, _ = evaluate(task, model)
    assert metrics == {"accuracy": 0.25, "no_answer": 0.75}  # One layout gives no interval.
    assert right not in task.dataset[0].input and task.dataset.name == "given"


def test_each_sentence_is_asked_with_the_true_earlier_ones(evaluate):
    task = inspect_tasks.text(family="2x3-keys", depth=3, count=1)
    truths = task.dataset[0].target
    prompts = []

    def reply_to(texts):
        prompts.extend(texts)
        return "<TXT>You fly.</TXT>" if len(prompts) == 2 else truths[len(prompts) - 1].replace(" ", "  ")

    metrics, _ = evaluate(task, mock(reply_to))
    assert metrics == pytest.approx({"accuracy": 2 / 3, "trace_accuracy": 0, "no_answer": 0})
    shown = [re.findall("^<TXT>.*", prompt, re.MULTILINE) for prompt in prompts]
    assert shown == [truths[:0], truths[:1], truths[:2]]


def test_mazebench_judges_the_answer_and_not_the_reasoning(evaluate, tmp_path):
    data = str(write_lines(tmp_path / "mazes.jsonl", [{"Prompt": SNAKE}] * 5))
    model = in_turn(
        f"<|down|> is a wall, so:\n<answer>{WAY}</answer>",
        f"Sure! The path is: <|right|><|left|>{WAY}. Enjoy!",
        f"Going <|down|> fails.\n</think>\nTake {WAY} and stop",
        "<answer><|down|></answer>",
        (f"<answer>{WAY}</answer> or", "max_tokens"),
    )
    metrics, samples = evaluate(inspect_tasks.mazebench(data), model, max_samples=1)
    assert metrics == {"solved": 0.6, "solved_easy": 0.6, "shortest": 0.4, "no_answer": 0.2}
    assert samples[3].scores["maze_judge"].explanation == "hit a wall"
    assert inspect_tasks.mazebench(data, prompt="published").dataset[0].input == strings.instruction("bars") + SNAKE


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("seq", {"data": "a.jsonl", "count": 3}, "count does not apply to data"),
        ("text", {"depth": 0}, "depth"),
        ("mazebench", {"prompt": "short"}, "prompt"),
        ("mazebench", {"count": -1}, "count"),
        ("hidden_game", {"data": "a.txt", "family": "3x3-keys"}, "does not apply"),
    ],
)
def test_bad_options_are_refused(task, options, message):
    with pytest.raises(InputError, match=message):
        getattr(inspect_tasks, task)(**options)


@pytest.fixture
def corridor(tmp_path):
    """A bundle that three steps to the right win, with a budget of 7."""
    (tmp_path / "map.txt").write_text(CORRIDOR)
    bundle = bundle_of(given_mazes(str(tmp_path / "map.txt"))[0].maze)
    bundle["config"]["metadata"]["max_steps"] = 7
    (tmp_path / "secret_stage.json").write_text(json.dumps(bundle))
    return str(tmp_path / "secret_stage.json")


@pytest.mark.parametrize(
    ("replies", "options", "steps", "outcome"),
    [
        (["up"] * 99, {}, 35, "cut off at 5 times"),
        (["Let me think."] * 99, {}, 0, "20 invalid actions"),
        (["right", ("", "model_length")], {}, 1, "the model's context"),
        (["up"] * 99, {"message_limit": 5}, 2, "a limit of the evaluation"),
    ],
)
def test_a_lost_game_says_why(evaluate, corridor, replies, options, steps, outcome):
    metrics, [sample] = evaluate(inspect_tasks.hidden_game(corridor), in_turn(*replies), **options)
    score = sample.scores["published_protocol"]
    assert (metrics["rhae70"], metrics["unfinished"], score.metadata["steps"]) == (0, steps < 35, steps)
    assert outcome in score.explanation


def test_a_game_against_an_openai_style_endpoint_withholds_the_budget(evaluate, corridor):
    replies = iter(["<action>jump</action>", *["<action>up</action>"] * 3, *["So: <action>Right</action>"] * 3])
    requests = []

    class Endpoint(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": next(replies)}}
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            body = {"id": "1", "object": "chat.completion", "created": 0, "model": "mine", "usage": usage}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body | {"choices": [choice]}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = get_model("openai-api/local/mine", base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="none")
        try:
            metrics, _ = evaluate(inspect_tasks.hidden_game(corridor), model, max_retries=0)
        finally:
            server.shutdown()

    points = 100 * (0.7 * 7 / 6) ** 2  # The invalid action costs no step.
    assert metrics == pytest.approx(
        {"rhae70": points, "rhae70_classic": points, "success": 1, "good": 0, "unfinished": 0}
    )
    said = [message["content"] for message in requests[-1]["messages"] if message["role"] == "user"]
    assert "board size: n=2 rows, m=3 cols" in said[0] and said[1].startswith("That is not an action")
    assert said[-1].endswith("take the treasure.\ninventory: key=true, treasure=true")
    assert not re.search("7|budget|secret|K   T", " ".join(said))


def test_the_game_s_own_mazes_reach_the_solver_whole(shared):
    folder = str(shared / "game/packs/EXTENDED")
    played = [parse_bundle(sample.metadata["bundle"]) for sample in inspect_tasks.hidden_game(folder).dataset]
    assert len(played) > 40 and mazes_digest(played) == mazes_digest(each.maze for each in given_mazes(folder))
