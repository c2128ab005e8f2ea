"""River mazes that can be won, from a second generator, which shares no code or method with the package's.

    python -m tests.env.plain_rivers FOLDER    # writes 100 maps of 12x12

Rivers of one to six arrows wander where there is room, and then each other side gets a wall with a fixed chance.
"""

import random
import sys
from pathlib import Path

from tests.env.plain_rules import ARROWS, MOVES, add, fewest_steps

WALL_CHANCE, CELLS_PER_RIVER = 0.3, 16


def draw_map(chance, side):
    cells = {(row, column): " " for row in range(side) for column in range(side)}
    lines = [list("+---" * side + "+" if line % 2 == 0 else "|   " * side + "|") for line in range(2 * side + 1)]

    def open_side(cell, move):
        for along in (-1, 0, 1) if move[0] else (0,):
            lines[2 * cell[0] + 1 + move[0]][4 * cell[1] + 2 + 2 * move[1] + along] = " "

    def dry():
        return [cell for cell, held in cells.items() if held == " "]

    for _ in range(max(1, side**2 // CELLS_PER_RIVER)):
        cell = chance.choice(dry())
        for _ in range(chance.randint(1, min(6, side))):
            if ways := [arrow for arrow, move in ARROWS.items() if cells.get(add(cell, move)) == " "]:
                cells[cell] = arrow = chance.choice(ways)
                open_side(cell, ARROWS[arrow])
                cells[cell := add(cell, ARROWS[arrow])] = "m"
    for cell in cells:
        for move in (MOVES["down"], MOVES["right"]):
            if add(cell, move) in cells and chance.random() > WALL_CHANCE:
                open_side(cell, move)
    open_side(
        *chance.choice([(cell, move) for cell in dry() for move in MOVES.values() if add(cell, move) not in cells])
    )
    cells.update(zip(chance.sample(dry(), 3), "SKT", strict=True))
    for (row, column), held in cells.items():
        lines[2 * row + 1][4 * column + 2] = held
    return "\n".join(map("".join, lines))


def winnable_maps(count, side=12, seed=0):
    chance = random.Random(seed)
    while count:
        if fewest_steps(text := draw_map(chance, side)):
            yield text
            count -= 1


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(winnable_maps(100), 1):
        (folder / f"{number:03}.txt").write_text(text + "\n")
