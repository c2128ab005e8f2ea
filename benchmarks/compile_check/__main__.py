"""Compiles presets' training steps for an H100, and lowers them for a TPU. These are counts, not timings."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.jobs import run_job
from maze_jax.config.loading import load_config
from maze_jax.errors import InputError
from maze_jax.reporting.tables import Table

_DEVICES = {
    "configs/seq.py": 1,
    "configs/paper.py:t4-spatial-a": 1,
    "configs/alphamaze_sft.py:published": 8,
    # Both players play the whole game inside their step.
    "configs/explorer.py": 1,
    "configs/explorer.py:ppo": 1,
}
_OF_THE_JOB = ("backend", "peak_megabytes")
_HEADER = ["Preset", "Devices", "Kernels a step", "Loops of unknown length", "Compiling, s", "GiB a device"]


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.compile_check", description=__doc__)
    flag = parser.add_argument
    flag("presets", nargs="*", metavar="FILE[:preset]", default=list(_DEVICES), help="default: %(default)s")
    flag("--devices", type=int, help="default: 8 for the published SFT, and else 1")
    flag("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key, for every preset; repeatable")
    flag("--dump", type=Path, metavar="DIR", help="keep each optimised program there, as text")
    flag("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args(argv)
    if arguments.devices is not None and arguments.devices < 1:
        parser.error("--devices must be at least 1")
    lacking = [pair for pair in arguments.set if "=" not in pair]
    if lacking:
        parser.error(f"--set={lacking[0]} needs the form KEY=VALUE")
    overrides = dict(pair.split("=", 1) for pair in arguments.set)
    try:
        names = {preset: load_config(preset, overrides).name for preset in arguments.presets}
    except InputError as error:
        parser.error(str(error))
    results = {
        preset: run_job(
            "compile_check.check:check",
            variables={"JAX_PLATFORMS": "cpu"},
            folder=str(Path.cwd()),
            preset=preset,
            devices=arguments.devices or _DEVICES.get(preset, 1),
            overrides=overrides,
            dump=arguments.dump and str(arguments.dump / f"{name}.hlo"),
        )
        for preset, name in names.items()
    }
    results = {name: {k: v for k, v in result.items() if k not in _OF_THE_JOB} for name, result in results.items()}
    print(json.dumps(results) if arguments.json else Table(_HEADER, [*map(_row, results, results.values())]).markdown())
    return 3 if any("failed" in result for result in results.values()) else 0


def _row(preset: str, result: dict) -> list[str]:
    if "failed" in result:
        return [preset, f"Failed: {result['failed']}", *[""] * (len(_HEADER) - 2)]
    counts = (result[key] for key in ("devices", "kernels_per_step", "loops_of_unknown_length", "compile_seconds"))
    return [preset, *(f"{count:,.0f}" for count in counts), f"{result['bytes_per_device'] / 2**30:,.2f}"]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
