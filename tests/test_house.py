"""The rules of docs/architecture.md, and the recipes of docs/extending.md."""

import inspect
import json
import re
import shutil
import subprocess
import sys

import pytest

import maze_jax.config
import maze_jax.env
import maze_jax.models
from tests.support import ROOT

SOURCE = sorted((ROOT / "maze_jax").rglob("*.py"))


def public_functions():
    for module in (maze_jax, maze_jax.env, maze_jax.models, maze_jax.config):
        for found in (getattr(module, name) for name in module.__all__):
            members = vars(found).items() if inspect.isclass(found) else [("", found)]
            for name, member in members:
                function = inspect.unwrap(getattr(member, "__func__", member))
                if inspect.isfunction(function) and name[:1] != "_" and function.__module__.startswith("maze_jax"):
                    yield getattr(found, name) if name else found


def test_public_functions_describe_their_arguments():
    functions = list(public_functions())
    assert len(functions) > 50
    for function in functions:
        text = inspect.getdoc(function) or ""
        missing = [name for name in inspect.signature(function).parameters if name != "self" and f"{name}:" not in text]
        assert text and not missing, (function, missing)


def test_few_values_are_untyped():
    text = "".join(file.read_text() for file in SOURCE)
    assert 1000 * len(re.findall(r"\bAny\b", text)) < 8 * text.count("\n")


def run_in(folder, program):
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    for name in ("maze_jax", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    return tmp_path


def follow_recipe(checkout, example, table):
    """Copies an example into the package, and adds the manual's line for it to the registry."""
    shutil.copy(ROOT / "examples" / f"{example}.py", checkout / "maze_jax")
    [line] = re.findall(
        rf'^ *"\w+": .*"maze_jax\.{example}:.*$', (ROOT / "docs/extending.md").read_text(), re.MULTILINE
    )
    registry = checkout / "maze_jax/config/registry.py"
    registry.write_text(registry.read_text().replace(f"{table} = {{\n", f"{table} = {{\n{line}\n"))


@pytest.mark.slow
def test_a_new_model_is_one_file_and_one_line_and_needs_nothing_of_alphamaze(checkout):
    for name in ("alphamaze", "lm"):
        shutil.rmtree(checkout / "maze_jax" / name)
    follow_recipe(checkout, "conv_gru", "MODELS")
    program = """
import absl.flags, maze_jax
settings = {"model.name": "conv_gru", "model.options.kernel": 1, "model.width": 4, "optimizer.name": "adamw"}
settings |= {"steps": 2, "data.families": "2x3-keys-1step", "data.size": 8, "data.eval_size": 4}
run = maze_jax.train("configs/seq.py", "run", settings)
print(run.weights["mix.kernel"].shape, run.result.test.records, absl.flags.FLAGS.is_parsed())
"""
    assert run_in(checkout, program) == "(1, 1, 4, 8) 4 False\n"


@pytest.mark.slow
def test_a_new_task_is_one_file_and_one_line_and_needs_neither_product(checkout):
    for name in ("alphamaze", "lm", "world", "models"):
        shutil.rmtree(checkout / "maze_jax" / name)
    follow_recipe(checkout, "moves_task", "TASKS")
    (checkout / "mine.py").write_text(
        "from maze_jax.config import new_config\n"
        "def get_config(): return new_config('moves', {'steps': 100, 'optimizer.learning_rate': 0.05})"
    )
    program = """
from maze_jax.main import main
for words in ("--config=mine.py --config.family=2x3-keys --workdir=run", "eval --workdir=run", "report run"):
    assert main([*words.split(), "--json"]) == 0
"""
    trained, scored, reported = map(json.loads, run_in(checkout, program).splitlines())
    assert trained["test"]["accuracy"] == scored["accuracy"] == reported["comparison"][0]["mean"] == 1


@pytest.mark.slow
def test_alphamaze_needs_no_world_model(checkout):
    for name in ("world", "models"):
        shutil.rmtree(checkout / "maze_jax" / name)
    program = """
import maze_jax
settings = {"data.family": "3x3-dfs", "model.width": 8, "model.layers": 1, "model.heads": 1, "optimizer.name": "adamw"}
cost = maze_jax.dry_run("configs/alphamaze_sft.py", settings | {"batch_size": 4, "microbatches": 1})
print(cost.flops_per_example > 6 * cost.parameters)
"""
    assert run_in(checkout, program) == "True\n"
