"""Writing files of records, checking them, and scoring other programs' answers to them."""

import contextlib
import itertools
import os
from collections.abc import Sequence
from typing import IO, Literal, cast

from absl import logging
from etils import epath

from maze_jax.api.outputs import new_file, output_folder, output_path
from maze_jax.api.products import is_puzzle, kinds_for
from maze_jax.api.run import Data
from maze_jax.config.alphamaze import Reply, Spelling, puzzle_board
from maze_jax.config.families import Family
from maze_jax.config.fields import convert
from maze_jax.config.grid_worlds import names_grid_world
from maze_jax.config.world import WalkOptions, WorldOptions
from maze_jax.data.generation import LineMaker, RecordMaker, write_file, write_shards
from maze_jax.data.streams import NumberedStream
from maze_jax.devices.progress import progress_bar
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.io.finding import data_files_in
from maze_jax.io.guard import declare_output, outputs_guarded
from maze_jax.io.opening import STANDARD_INPUT
from maze_jax.io.reader import as_sources, objects, parse_each, resolved
from maze_jax.io.shards import MANIFEST, SHARD_PATTERNS, ShardedSet, has_manifest
from maze_jax.io.storage import write_whole
from maze_jax.reporting.reports import Scores, Written
from maze_jax.scoring.checker import AuditReport, Checker, CheckReport
from maze_jax.scoring.overlap import overlap
from maze_jax.scoring.predictions import read_answers
from maze_jax.scoring.suite import SuiteSet


@in_32_bits
@outputs_guarded()
def generate_records(
    out: str | os.PathLike[str] | IO[bytes],
    family: str | Sequence[str],
    count: int,
    *,
    task: str | None = None,
    horizon: int | None = None,
    split: str = "train",
    seed: int = 0,
    policy: str | None = None,
    reply: str | None = None,
    spelling: str | None = None,
    levels: str | os.PathLike[str] | None = None,
    shard_size: int | None = None,
    gzip: bool = False,
    overwrite: bool = False,
) -> Written:
    """Writes records in the released formats. The same arguments give the same bytes.

    Args:
        out: a file, gzipped if its name ends in `.gz`; a binary stream; or, with `shard_size`, a folder.
        family: the family of the mazes, such as `3x4-rivers`, `stage:NAME`, `files:FOLDER`, `module:function` or
            AlphaMaze's `5x5-dfs`; or a grid world, such as `sokoban` or `module:Class`.
            Several families take turns.
        count: the number of records.
        task: `seq`, `per_step`, `text`, `final_map` or `alphamaze`; or `bundle`, for a folder of the game's own maze
            files. The default is `final_map` for a grid world, and otherwise `seq`.
        horizon: the number of actions in a walk. The default is 8 for `seq`, 16 for `final_map`, and at most 50 for
            `text`.
        split: `train`, `valid` or `test`, which share no layout.
        seed: the seed of the set.
        policy: how walks choose their actions: `random`, the default, or `goal`.
        reply: for AlphaMaze, the kind of reply: `direct`, `step_by_step`, the default, or `reset`.
        spelling: for AlphaMaze, how tokens are spelled: `bars`, the default, for `<|up|>`, or `blog` for `<up>`.
        levels: for `final_map`, a file of boards from which the walks begin in turn, whatever their split.
        shard_size: if given, shards of so many records are written, with a manifest. The same call again continues
            an unfinished set.
        gzip: whether to compress the shards.
        overwrite: whether to replace what is there.
    """
    if levels is not None and task not in (None, "final_map"):
        raise InputError(f"--levels does not apply to --task={task}")
    if task == "bundle":
        _refuse_for(
            task, horizon=horizon, policy=policy, reply=reply, spelling=spelling, shard_size=shard_size, gzip=gzip
        )
        if not isinstance(out, str | os.PathLike):
            raise InputError("bundles need a folder, not a stream")
        from maze_jax.api.bundles import write_bundles

        folder = output_folder(out, "[0-9]*.json")
        return write_bundles(folder, family, count, split=split, seed=seed, overwrite=overwrite)

    options = WalkOptions.of(family=family, horizon=horizon, seed=seed, policy=policy)
    count = convert("count", int, count, 1)
    shard_size = convert("shard_size", int | None, shard_size, 1)
    target = _target(out, has_shards=bool(shard_size))
    if gzip and not shard_size and getattr(target, "suffix", "") != ".gz":
        raise InputError("--gzip is for shards; to compress one file, end its name in .gz")

    # This imports a user's module, so the output is declared first.
    has_grid_world = any(map(names_grid_world, options.family or ()))
    if task is None:
        task = "final_map" if has_grid_world or levels is not None else "seq"
    elif has_grid_world and task != "final_map":
        raise InputError(f"a grid world has only --task=final_map, not {task}")
    if task != "alphamaze":
        _refuse_for(task, reply=reply, spelling=spelling)

    # The settings go into a manifest of shards, so that an unfinished set is continued only with the same ones.
    if task == "final_map":
        maker, settings = _final_maps(options, split, levels)
    else:
        stream, settings = _puzzles(options, reply, spelling) if task == "alphamaze" else _walks(options, task, split)
        maker = RecordMaker(stream, options.seed or 0, Split.named(split))

    if not shard_size:
        write_file(maker, target, count, overwrite=overwrite)
    elif isinstance(target, epath.Path):
        names = family if isinstance(family, str) else ",".join(family)
        settings |= {"task": task, "family": names, "split": Split.named(split).name.lower(), "seed": options.seed}
        write_shards(maker, ShardedSet(target, count, shard_size, bool(gzip), settings), overwrite=overwrite)
    else:
        raise InputError("shards need a folder, not a stream")
    return Written(message=f"Wrote {count:,} records to {target}", records=count, out=str(target))


@in_32_bits
@outputs_guarded()
def write_suite(out: str | os.PathLike[str], task: str = "seq", *, overwrite: bool = False) -> Written:
    """Writes the fixed suite as files, for a model in another framework.

    Args:
        out: the folder.
        task: `seq`, `text` or `alphamaze`.
        overwrite: whether to replace files that are there.
    """
    folder = output_path(out)
    sets = list[SuiteSet]()
    if convert("task", Literal["seq", "text", "alphamaze"], task) == "alphamaze":
        from maze_jax.alphamaze.suite import puzzle_sets

        sets += puzzle_sets()
    else:
        from maze_jax.world.suite import walk_sets

        sets += walk_sets(task)
    paths = [new_file(folder / f"{each.name}.jsonl", overwrite=overwrite) for each in sets]
    for path, each in zip(paths, sets, strict=True):
        write_whole(path, each.content)
    version = sets[0].version
    message = f"Wrote the {len(sets)} sets of suite {version} to {folder}"
    return Written(message=message, suite_version=version, files=list(map(str, paths)))


@in_32_bits
def check(data: Data, *, family: str | None = None) -> CheckReport:
    """Replays records through the environment, and counts those that disagree with it.

    Args:
        data: the name of a file, a glob or a folder, a list of those, or a list of records.
        family: the grid world whose final-map records they are, such as `sokoban`.
    """
    checker = Checker(kinds_for(family))
    with progress_bar(None, "record", delay=2) as bar:
        for _ in checker.read(as_sources(data)):
            bar.update(checker.report.records - bar.n)
    return checker.report


@in_32_bits
def audit(train: Data, valid: Data, *, foreign: bool = False, family: str | None = None) -> AuditReport:
    """Counts the validation records that training has seen, with the duplicates and wrong labels of both.

    Args:
        train: the training records, in any form that `check` takes.
        valid: the validation records, in any such form.
        foreign: whether they are another simulator's position records, whose labels are not checked.
        family: the grid world whose final-map records they are.
    """
    if foreign and family:
        raise InputError("--family does not apply to --foreign, whose rules are not known")
    sides = [resolved(as_sources(each)) for each in (train, valid)]
    checkers = [Checker(kinds_for(family)) for _ in sides]
    if all(STANDARD_INPUT in side for side in sides):
        raise InputError("standard input can be read only once")
    if foreign:
        from maze_jax.world.checking import audit_foreign_records

        return audit_foreign_records(*sides)
    # A checker yields fingerprints as it replays, so each file is read once for both jobs.
    fingerprints = [checker.read(side) for checker, side in zip(checkers, sides, strict=True)]
    counts = overlap(*map(itertools.chain.from_iterable, fingerprints))
    of_train, of_valid = (checker.report for checker in checkers)
    return AuditReport(
        **counts.to_dict(),
        label_errors=of_valid.mismatches,
        train_label_errors=of_train.mismatches,
        first_label_errors=of_train.first_mismatches + of_valid.first_mismatches,
    )


@in_32_bits
def score_predictions(
    predictions: Data, data: Data, *, depth: int | None = None, mistakes: bool = False, foreign: bool = False
) -> Scores:
    """Scores the answers of a model from any framework, as `Run.evaluate` scores a run's.

    Args:
        predictions: a file or a list of `{"prediction": TEXT}`, in the order of the records.
        data: the records, in any form that `check` takes.
        depth: for traces, the number of actions to score. The default is all.
        mistakes: whether to list the wrong records, in the report's `mistakes`.
        foreign: whether the records are another simulator's positions, whose labels are trusted.
    """
    options = WorldOptions.of(depth=depth, mistakes=mistakes)
    sources = as_sources(data)
    if STANDARD_INPUT in sources:
        raise InputError("--predictions needs --data=FILE, the records that they answer")
    lines = read_answers(as_sources(predictions))
    found = iter(objects(sources))
    # The first record tells which product the file belongs to.
    first = next(found)
    _, fields = next(parse_each([first], dict))
    if "trace" not in fields:
        options.refuse(["depth"], "records that are not traces")
    if is_puzzle(fields) and not foreign:
        from maze_jax.alphamaze.predictions import score_replies

        return score_replies(lines, itertools.chain([first], found), mistakes=mistakes)
    from maze_jax.world.answers import format_for
    from maze_jax.world.data.dataset import make_dataset
    from maze_jax.world.scores.predictions import score_walk_answers
    from maze_jax.world.simulators import simulator_for

    answers = format_for("text" if "trace" in fields else "seq")
    simulator = simulator_for(foreign=foreign)
    dataset = make_dataset(itertools.chain([first], found), answers, simulator, depth=options.depth, needs_maps=False)
    return score_walk_answers(lines, dataset, mistakes=mistakes)


def _refuse_for(task: str, **arguments: object) -> None:
    """Refuses any of these arguments that is set."""
    for name, value in arguments.items():
        if value:
            raise InputError(f"--{name} does not apply to --task={task}")


def _target(out: str | os.PathLike[str] | IO[bytes], *, has_shards: bool) -> epath.Path | IO[bytes]:
    if hasattr(out, "write"):
        stream = cast(IO[bytes], out)
        with contextlib.suppress(AttributeError, OSError):  # Not every stream has a file behind it.
            declare_output(f"/dev/fd/{stream.fileno()}")
        return stream
    if not has_shards:
        return output_path(out)
    folder = output_path(out)
    if folder.is_dir() and not has_manifest(folder):
        hidden = [file for file in data_files_in(folder) if not epath.Path(file).match("shard-*-of-*")]
        if hidden:
            raise InputError(
                f"{folder} holds other records or mazes, such as {hidden[0]}, which the {MANIFEST} of the output "
                "would hide; choose another folder"
            )
    return output_folder(folder, *SHARD_PATTERNS)


def _final_maps(
    options: WalkOptions, split: str, levels: str | os.PathLike[str] | None
) -> tuple[LineMaker, dict[str, object]]:
    from maze_jax.grid_worlds.generation import GridRecordMaker

    options.refuse(["policy"], "a grid world, which has its own")
    maker = GridRecordMaker(options.family or [""], options.horizon, Split.named(split), options.seed or 0, levels)
    return maker, maker.settings


def _puzzles(options: WalkOptions, reply: str | None, spelling: str | None) -> tuple[NumberedStream, dict[str, object]]:
    from maze_jax.alphamaze.problems import PROBLEMS_VERSION, Problems
    from maze_jax.alphamaze.text.maze_tokens import MazeTokens

    options.refuse(("horizon", "policy"), "--task=alphamaze")
    board = puzzle_board(",".join(options.family or ()))
    settings = {
        "reply": convert("reply", Reply, reply or "step_by_step"),
        "spelling": convert("spelling", Spelling, spelling or "bars"),
    }
    stream = Problems(board, MazeTokens(board, settings["spelling"]), settings["reply"])
    return stream, settings | {"generator": PROBLEMS_VERSION}


def _walks(options: WalkOptions, task: str, split: str) -> tuple[NumberedStream, dict[str, object]]:
    from maze_jax.world.data.own_worlds import check_drawable, digests_of, open_families
    from maze_jax.world.data.stream import Stream

    if task == "per_step" and options.policy == "goal":
        logging.warning("--policy has no effect on per_step records, which have one random action.")
    named = [Family.parse(name).for_task(task, options.horizon) for name in options.family or [""]]
    stream = Stream(open_families(named, Split.named(split)), task, options.policy or "random")
    check_drawable(stream.sets)
    settings: dict[str, object] = {"horizon": options.horizon, "policy": stream.policy, "generator": stream.version}
    digests = digests_of(stream.sets)
    if digests:
        settings["worlds"] = digests
    return stream, settings
