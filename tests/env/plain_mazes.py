"""4x4 position records from a second generator, which shares no code or method with the package's.

    python -m tests.env.plain_mazes > separate.jsonl

Seven walls fall anywhere until the board is connected, and the objects and the exit are placed uniformly.
"""

import json
import random

from tests.env.plain_rules import MOVES, Game

SIDE, WALLS = 4, 7


def draw_map(chance):
    lines = [list("+---" * SIDE + "+" if line % 2 == 0 else "|   " * SIDE + "|") for line in range(2 * SIDE + 1)]
    sides = [
        (line, column)
        for line in range(2 * SIDE + 1)
        for column in range(0, 4 * SIDE + 1, 2)
        if (line + column // 2) % 2
    ]
    border = [(line, column) for line, column in sides if line in (0, 2 * SIDE) or column in (0, 4 * SIDE)]
    inner = [side for side in sides if side not in border]
    for line, column in [chance.choice(border), *chance.sample(inner, len(inner) - WALLS)]:
        for along in (0,) if line % 2 else (-1, 0, 1):
            lines[line][column + along] = " "
    for symbol, cell in zip("SKT", chance.sample(range(SIDE**2), 3), strict=True):
        lines[cell // SIDE * 2 + 1][cell % SIDE * 4 + 2] = symbol
    return "\n".join(map("".join, lines))


def records(count, actions=2, seed=0):
    chance = random.Random(seed)
    while count:
        game = Game(text := draw_map(chance))
        if len(game.distances(game.at)) == SIDE**2:
            walk = chance.choices(list(MOVES), k=actions)
            for word in walk:
                game.play(word)
            lines = ["<MAP>", text, "</MAP>", *(f"<ACT>{word}</ACT>" for word in walk)]
            yield {"input": "\n".join(lines), "target": f"<POS>{game.at}</POS>"}
            count -= 1


if __name__ == "__main__":
    print("\n".join(map(json.dumps, records(1000))))
