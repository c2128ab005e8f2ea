"""Each verb: it hands its flags to the API, and prints what comes back. It may return an exit status.

`maze_jax` imports JAX only at the first call, so a mistake in a flag or in a config is refused at once.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import maze_jax
from maze_jax.aliases import Json
from maze_jax.commands.flags import given_flags, refuse_flags, warn_of_flags
from maze_jax.commands.output import ANIMATIONS, STILLS, output_file, picture_file, print_report, write
from maze_jax.commands.process import start_jax
from maze_jax.config.loading import read_config
from maze_jax.config.options import options_of
from maze_jax.errors import InputError, RunError
from maze_jax.experiments.plan import plan_sweep
from maze_jax.io.storage import json_lines
from maze_jax.reporting.tables import printable_lines

_GENERATING = "family horizon count seed"


def train(flags: Namespace) -> None:
    if flags.list_presets:
        presets = maze_jax.presets(flags.config)
        lines = (f"{name or '(default)':{max(9, *map(len, presets))}}  {text}" for name, text in presets.items())
        print(json.dumps({"presets": presets}) if flags.json else printable_lines("\n".join(lines)))
        return
    file = read_config(flags.config)
    start_jax(flags, file.load(flags.overrides))
    if flags.dry_run:
        print_report(flags, maze_jax.dry_run(file, flags.overrides, trust_code=flags.trust_code))
        return
    from maze_jax.api.training import train_in_folder

    options = given_options(flags, "profile trust_code")
    print_report(flags, train_in_folder(file, flags.workdir, flags.overrides, **options).result)


def sweep(flags: Namespace) -> int:
    options = given_options(flags, "presets seeds sizes over overrides")
    file = read_config(flags.config)
    start_jax(flags, *(run.config for run in plan_sweep(file, **options).values()))
    curves = picture_file(flags, "curves")
    from maze_jax.runs.ownership import trusting

    with trusting(flags.trust_code):
        compared = maze_jax.sweep(file, flags.out, **options)
    print_report(flags, compared, after=write(curves, compared.learning_curves, "Learning curves"))
    return RunError.exit_status if compared.failures else 0


def evaluate(flags: Namespace) -> None:
    names = list(options_of("eval"))
    if flags.predictions:
        need_a_model = [name for name in names if name not in ("data", "depth")]
        refuse_flags(flags, ["workdir", "checkpoint", "suite", *need_a_model], "--predictions, which need no model")
        if not flags.data:
            raise InputError("--predictions needs --data=FILE, the records that they answer")
    elif not flags.workdir:
        raise InputError("eval needs --workdir=DIR, or --predictions=FILE")

    if flags.suite:
        of_suite = options_of("suite")
        refuse_flags(flags, ["errors", *(name for name in names if name not in of_suite)], "--suite, which is fixed")
        print_report(flags, open_run(flags).evaluate_suite(**given_options(flags, " ".join(of_suite))))
        return

    errors = output_file(flags, "errors")
    if flags.predictions:
        start_jax(flags)
        options = given_options(flags, "depth foreign")
        scores = maze_jax.score_predictions(flags.predictions, flags.data, **options, mistakes=bool(errors))
    else:
        scores = open_run(flags).evaluate(**given_options(flags, " ".join(names)), mistakes=bool(errors))
    write(errors, lambda: json_lines(each.to_dict() for each in scores.mistakes or ()))
    print_report(flags, scores)


def predict(flags: Namespace) -> None:
    options = given_options(flags, " ".join(options_of("predict")))
    print_report(flags, open_run(flags).predictions(flags.data, **options))


def generate(flags: Namespace) -> None:
    to_stream = flags.out == "-"
    if to_stream:
        if flags.json or flags.shard_size:
            raise InputError(
                "--out=- writes the records to standard output, so it takes neither --json nor --shard_size"
            )
        warn_of_flags(flags, ["overwrite"], "with --out=-")
    start_jax(flags)
    maze_jax.use_each_core()
    options = given_options(flags, f"{_GENERATING} task split policy reply spelling levels shard_size gzip overwrite")
    written = maze_jax.generate_records(sys.stdout.buffer if to_stream else flags.out, **options)
    print_report(flags, None if to_stream else written)


def check(flags: Namespace) -> int:
    start_jax(flags)
    print_report(flags, checked := maze_jax.check(flags.files, family=flags.family))
    return 1 if checked.mismatches else 0


def audit(flags: Namespace) -> None:
    def files(words: Sequence[str]) -> list[str]:
        """A name that exists is never split at its commas."""
        return [
            name for word in words for name in ([word] if Path(word).expanduser().exists() else word.split(",")) if name
        ]

    start_jax(flags)
    print_report(
        flags, maze_jax.audit(files(flags.train), files(flags.valid), foreign=flags.foreign, family=flags.family)
    )


def suite(flags: Namespace) -> None:
    start_jax(flags)
    print_report(flags, maze_jax.write_suite(flags.out, flags.task, overwrite=flags.overwrite))


def probe(flags: Namespace) -> None:
    print_report(flags, open_run(flags).probe(**given_options(flags, f"{_GENERATING} depth")))


def intervene(flags: Namespace) -> None:
    print_report(flags, open_run(flags).intervene(**given_options(flags, f"{_GENERATING} at cells channels")))


def show(flags: Namespace) -> None:
    out = picture_file(flags, "out", STILLS + ANIMATIONS)
    start_jax(flags)
    run = maze_jax.load_run(flags.workdir, flags.checkpoint, trust_code=flags.trust_code) if flags.workdir else None
    scene = maze_jax.show(run=run, **given_options(flags, "maze actions player record family horizon seed trust_code"))
    write(out, lambda: scene.picture(flags.out.rpartition(".")[2].lower()))
    print_report(flags, scene)


def import_run(flags: Namespace) -> None:
    print_report(flags, maze_jax.import_run(flags.checkpoint, flags.workdir, flags.task))


def solve(flags: Namespace) -> None:
    gif = picture_file(flags, "animate", ANIMATIONS)
    solution = open_run(flags).solve(**given_options(flags, "maze seed temperature"))
    write(gif, lambda: solution.scene.picture("gif"))
    print_report(flags, solution)


def export(flags: Namespace) -> None:
    print_report(flags, open_run(flags).export(flags.out, overwrite=flags.overwrite))


def report(flags: Namespace) -> None:
    from maze_jax.runs.model_file import find_run

    plot = picture_file(flags, "plot")
    page = output_file(flags, "html")
    curves = picture_file(flags, "curves")
    start_jax(flags)
    mechanics = (flags.family or "rivers") if plot else None
    compared = maze_jax.report(
        flags.folders, extrapolate=mechanics, **given_options(flags, "against split count trust_code")
    )
    for run in compared.runs:
        find_run(run.workdir).read().inputs.check()
    text = {"csv": compared.csv, "latex": compared.latex}.get(flags.format, lambda: None)()
    write(plot, lambda: compared.plot)
    write(page, lambda: compared.page(trust_code=flags.trust_code).encode())
    print_report(flags, compared, instead=text, after=write(curves, compared.learning_curves, "Learning curves"))


def open_run(flags: Namespace) -> "maze_jax.Run":
    """Starts JAX to suit the run that the flags name, and loads it."""
    from maze_jax.runs.model_file import find_run

    start_jax(flags, find_run(flags.workdir).config())
    return maze_jax.load_run(flags.workdir, flags.checkpoint, trust_code=flags.trust_code)


def given_options(flags: Namespace, names: str) -> Json:
    return {name: getattr(flags, name) for name in given_flags(flags, names.split())}
