"""Makes the run with the best validation score the package's `builtin:explorer`."""

import argparse
import json

import numpy as np
import safetensors.numpy

import maze_jax
from maze_jax.api.run_players import builtin_file
from maze_jax.training.stored import open_run


def _validation_score(run: maze_jax.Run) -> float:
    if run.result is None:
        raise SystemExit(f"{run.workdir} has not finished")
    return run.result.valid.accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="runs of configs/explorer.py that differ only in their seed")
    best = max(map(maze_jax.load_run, parser.parse_args().runs), key=_validation_score)
    command = f"maze-jax --config=configs/explorer.py --config.seed={best.config['seed']}"
    metadata = {"config": json.dumps(best.config), "command": command}
    arrays = {name: np.asarray(array) for name, array in best.weights.items()}
    arrays |= {name: np.frombuffer(content, np.uint8) for name, content in open_run(best.workdir).task.assets().items()}
    builtin_file("builtin:explorer").write_bytes(safetensors.numpy.save(arrays, metadata))
    print(f"Shipped the run of `{command}`, whose validation RHAE70 is {100 * _validation_score(best):.1f}.")


if __name__ == "__main__":
    main()
