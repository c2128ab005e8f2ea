"""Results on standard output: one JSON object, or text."""

import argparse
import json
from typing import Any

from maze_jax.training import cluster


def show(arguments: argparse.Namespace, result: dict[str, Any], text: str) -> None:
    if cluster.is_leader():
        print(json.dumps(result) if arguments.json else text, flush=True)
