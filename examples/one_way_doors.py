"""A mechanic of one's own: python examples/one_way_doors.py [FOLDER]

This file is "another simulator". It draws mazes with doors that open one way, walks in them by its own rules, and
writes the records. maze-jax then trains `cellular` on those, knowing neither the doors' symbols nor what they do.
"""

import json
import random
import sys
from pathlib import Path

import maze_jax

SIDE = 5
WALL_CHANCE = 0.15
DOOR_CHANCE = 0.3
WALK_LENGTHS = (1, 2, 4, 8)
# Each action's move, and the door that lets it pass.
ACTIONS = {"up": (-1, 0, "^"), "down": (1, 0, "v"), "left": (0, -1, "<"), "right": (0, 1, ">")}


def draw_map(chance: random.Random, start: tuple[int, int]) -> list[list[str]]:
    """Cell (row, column) is at line 2 * row + 1 and character 4 * column + 2. Walls and doors lie half-way between."""
    lines = [list("|   " * SIDE + "|" if line % 2 else "+---" * SIDE + "+") for line in range(2 * SIDE + 1)]
    weights = [WALL_CHANCE, DOOR_CHANCE / 2, DOOR_CHANCE / 2, 1 - WALL_CHANCE - DOOR_CHANCE]
    for along in range(SIDE):
        for across in range(1, SIDE):
            lines[2 * along + 1][4 * across] = chance.choices("|<> ", weights)[0]
            lines[2 * across][4 * along + 1 : 4 * along + 4] = chance.choices(["---", "-^-", "-v-", "   "], weights)[0]
    lines[2 * start[0] + 1][4 * start[1] + 2] = "S"
    return lines


def record(chance: random.Random) -> dict[str, str]:
    row, column = chance.randrange(SIDE), chance.randrange(SIDE)
    lines = draw_map(chance, (row, column))
    walk = chance.choices(list(ACTIONS), k=chance.choice(WALK_LENGTHS))
    for down, right, door in map(ACTIONS.__getitem__, walk):
        if lines[2 * row + 1 + down][4 * column + 2 + 2 * right] in (" ", door):
            row, column = row + down, column + right
    text = ["<MAP>", *map("".join, lines), "</MAP>", *(f"<ACT>{action}</ACT>" for action in walk)]
    return {"input": "\n".join(text), "target": f"<POS>({row}, {column})</POS>"}


def main(folder: Path, steps: int = 1500, training_records: int = 20_000) -> maze_jax.Run:
    folder.mkdir(parents=True, exist_ok=True)
    settings: dict[str, object] = {"data.foreign": True, "steps": steps, "model.given_start": True}
    counts = {"train": training_records, "valid": training_records // 20, "test": training_records // 10}
    for split, count in counts.items():
        chance = random.Random(split)
        file = folder / f"{split}.jsonl"
        file.write_text("".join(json.dumps(record(chance)) + "\n" for _ in range(count)))
        settings[f"data.{split}_files"] = [str(file)]
    return maze_jax.train("configs/seq.py", folder / "run", settings)


if __name__ == "__main__":
    maze_jax.use_each_core()
    print(main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/doors")).result)
