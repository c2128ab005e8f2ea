"""Small things that many tests use."""

import json
from pathlib import Path
from typing import NamedTuple

from maze_jax.config.loading import freeze, new_config

ROOT = Path(__file__).parents[1]

RIVER_MAP = """\
+---+---+---+---+
| S   v   K     |
+   +   +---+   +
|     >   v   T  \n\
+---+   +   +   +
|       | m     |
+---+---+---+---+"""

TINY = {"model.width": 8, "model.layers": 2, "model.heads": 2, "model.mlp_factor": 2, "model.canvas": (7, 17)}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def config_for(task, *changes):
    return freeze(new_config(task, *changes).to_dict())


def as_flags(changes):
    return [f"--config.{key}={value}" for key, value in changes.items()]


def position_record(map_text=RIVER_MAP, actions=("right",), target="<POS>(1, 2)</POS>"):
    lines = ["<MAP>", map_text, "</MAP>", *(f"<ACT>{action}</ACT>" for action in actions)]
    return {"input": "\n".join(lines), "target": target}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def logged(workdir):
    """A run's `metrics.jsonl`, without the timings."""
    rows = read_lines(Path(workdir, "metrics.jsonl"))
    return [{key: value for key, value in row.items() if key != "examples_per_second"} for row in rows]
