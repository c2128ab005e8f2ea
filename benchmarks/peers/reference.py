"""The reference implementation, run from the user's checkout through its own entry points."""

import contextlib
import importlib
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.timing import Result, measure, summarise

_PACKAGES = {"byte": "byte_transformer", "aux": "aux_transformer", "spatial": "visual_transformer"}
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_STEPS_A_REPEAT = 20 if _DEVICE == "cuda" else 1
_SAMPLE = 32 if _DEVICE == "cuda" else 8


class _Enough(Exception):
    pass


def train(checkout: str, settings: dict[str, Any], precision: str, repeats: int) -> Result:
    """Measures examples a second in its own training loop, which a hook on the optimiser times and then stops."""
    times: list[float] = []
    steps = itertools.count()

    def note_time(*_: Any) -> None:
        if next(steps) % _STEPS_A_REPEAT == 0:
            if _DEVICE == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter())
        if len(times) > repeats:
            raise _Enough

    _run_training(checkout, settings, precision, note_time)
    examples = _STEPS_A_REPEAT * settings["flags"]["batch-size"]
    return summarise([examples / (later - earlier) for earlier, later in itertools.pairwise(times)])


def score(checkout: str, settings: dict[str, Any], precision: str, repeats: int) -> Result:
    """Measures records a second in its own evaluation, of the model that its training builds."""
    models: list[torch.nn.Module] = []

    def keep(module: torch.nn.Module, _: Any) -> None:
        models.append(module)
        raise _Enough

    with torch.nn.modules.module.register_module_forward_pre_hook(keep):
        module = _run_training(checkout, settings, precision, lambda *_: None)
    records = module.load_examples(settings["valid"])
    sample = records[:: len(records) // _SAMPLE][:_SAMPLE]

    def evaluate(part: list[Any] = sample) -> int:
        with _at(precision):
            module.evaluate_examples(models[0], part, device=torch.device(_DEVICE))
        return len(part)

    return measure(evaluate, repeats, warm_up=lambda: evaluate(sample[:1]))


def _run_training(checkout: str, settings: dict[str, Any], precision: str, after_step: Any) -> Any:
    sys.path.insert(0, f"{checkout}/src")
    module = importlib.import_module(f"agimaze_predict.baselines.{_PACKAGES[settings['model']]}.train")
    sys.argv[1:] = [
        *(f"--train-dataset={file}" for file in settings["train"]),
        *(f"--validation-dataset={file}" for file in settings["valid"]),
        *(f"--{flag}={value}" for flag, value in settings["flags"].items()),
        "--output=unused.pt",
    ]
    with register_optimizer_step_post_hook(after_step), contextlib.suppress(_Enough), _at(precision):
        module.main()
    return module


@contextlib.contextmanager
def _at(precision: str) -> Iterator[None]:
    """It has no bfloat16 of its own."""
    with torch.autocast(_DEVICE, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False):
        yield
