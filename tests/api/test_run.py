"""A run from Python."""

import json
from pathlib import Path

import numpy as np
import pytest

import maze_jax
from maze_jax.errors import InputError
from tests.support import RIVER_MAP, ROOT, position_record, read_lines, write_lines

pytestmark = pytest.mark.slow

RECORD = position_record(actions=["down", "up"], target="<POS>(0, 0)</POS>")


@pytest.fixture(scope="module")
def run(learnt):
    return maze_jax.load_run(learnt)


def test_a_run_gives_what_the_verbs_print(run, cli, tmp_path):
    data = write_lines(tmp_path / "valid.jsonl", [RECORD, position_record(target="<POS>(2, 3)</POS>")])
    report = run.evaluate(data=data, mistakes=True)
    assert report.to_dict() == cli("eval", f"--workdir={run.workdir}", f"--data={data}", "--json").json
    assert (report.records, report.accuracy) == (2, 0.5) and report.mistakes[0].source == f"{data}, line 2"
    assert run.evaluate(read_lines(data)).loss == report.loss and "<table>" in report._repr_html_()
    stored = json.loads(Path(run.workdir, "result.json").read_text())
    assert run.result.to_dict().items() >= stored.items() and run.result.test.accuracy == stored["test"]["accuracy"]
    assert [row["step"] for row in run.history] == list(range(100, 1201, 100))


def test_the_weights_the_module_the_frames_and_the_belief(run):
    np.testing.assert_array_equal(run.model.reader.head.kernel[...], run.weights["reader.head.kernel"])
    frames, belief = run.frames(RECORD), run.belief({"input": RECORD["input"]})
    assert frames.shape == (3, 3, 4, 33) and belief.shape == (3, 4) and belief.sum() == pytest.approx(1)
    assert belief[0, 0] > 0.5 and run.belief(RECORD, after=1)[1, 0] > 0.5
    np.testing.assert_allclose(frames[-1, ..., 0] / frames[-1, ..., 0].sum(), belief, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: run.evaluate(count=0), "count is 0, but must be at least 1"),
        (lambda run: run.evaluate(split="dev"), "split is 'dev'"),
        (lambda run: run.evaluate(RECORD), r"write \[record\]"),
        (lambda run: run.evaluate([]), "empty list"),
        (lambda run: run.evaluate([RECORD], count=5), "count does not apply"),
        (lambda run: run.evaluate(temperature=1), "temperature does not apply to a run of the seq task"),
        (lambda run: run.frames("up"), "must be a JSON object"),
        (lambda run: run.solve(), "solve does not take a run of the seq task"),
        (lambda run: maze_jax.train("configs/seq.py", 3), "must be a path"),
        (lambda run: maze_jax.sweep("configs/seq.py", seeds=3), "seeds needs a list"),
        (lambda run: maze_jax.show(RIVER_MAP, run=run.workdir), "must be a Run"),
        (lambda run: maze_jax.generate_records("a", "3x3-keys", 0), "count is 0"),
    ],
)
def test_a_wrong_argument_is_named(call, cause, run):
    with pytest.raises(InputError, match=cause):
        call(run)


@pytest.mark.usefixtures("optimised")
def test_the_notebook_runs(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
    outputs = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert all(part in outputs for part in ("image/png", "<table>", "<img", "1200/1200"))
