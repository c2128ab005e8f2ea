"""The whole game in plain Python, on lists. It shares no code with the package, and answers in the game's words."""

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
MONOLITH, WALL, OPEN, EXIT = range(4)
THINGS = {1: "a key", 2: "a chest", 3: "an exit key", 4: "a river mouth"}


def beyond(cell, word):
    return cell[0] + MOVES[word][0], cell[1] + MOVES[word][1]


class WholeGame:
    def __init__(self, maze):
        rows, columns = maze.size.tolist()
        tiles = {(r, c): int(maze.tiles[r, c]) for r in range(rows) for c in range(columns)}
        self.sides = {cell: dict(zip(MOVES, maze.sides[cell].tolist(), strict=True)) for cell in tiles}
        self.flow = {cell: beyond(cell, list(MOVES)[tile - 5]) for cell, tile in tiles.items() if 5 <= tile < 9}
        self.fall = {cell: tuple(maze.pits[(tile - 8) % 9].tolist()) for cell, tile in tiles.items() if tile >= 9}
        self.things = {cell: THINGS.get(tile, "an empty tile") for cell, tile in tiles.items()}
        self.things |= {cell: "a river" if cell in self.flow.values() else "a river source" for cell in self.flow}
        self.things |= dict.fromkeys(self.fall, "a pit")
        self.things[tuple(maze.boat.cell.tolist())] = "a boat"
        self.things[tuple(maze.grenades.cell.tolist())] = "grenades"
        self.pack = int(maze.grenades.count)
        self.charges = int(maze.flashlight.count)
        self.grenades = 0
        self.at = tuple(maze.start.tolist())
        self.has = set()
        self.blown = set()

    def play(self, action):
        verb, _, word = action.rpartition("_")
        return {"": self.walk, "look": self.look, "bomb": self.bomb}[verb](word, self.sides[self.at][word])

    def look(self, word, side):
        if not self.charges:
            return "Your flashlight is out of charges."
        self.charges -= 1
        if frozenset([self.at, beyond(self.at, word)]) in self.blown:
            side = OPEN
        seen = {MONOLITH: "the monolith", WALL: "a wall", EXIT: "the exit"}.get(side)
        return f"You shine the flashlight {word} and see {seen or self.things[beyond(self.at, word)]}."

    def bomb(self, word, side):
        if not self.grenades:
            return "You have no grenades."
        if side != WALL:
            return "There is no wall here." if side == OPEN else "The monolith is too strong to blast."
        self.grenades -= 1
        self.blown.add(frozenset([self.at, beyond(self.at, word)]))
        return "You blasted the wall."

    def walk(self, word, side):
        if side == EXIT:
            if "a chest" not in self.has:
                return f"You went {word} and found the exit, but you stay to find the treasure."
            if "an exit key" in self.things.values() and "an exit key" not in self.has:
                return f"You went {word} and found the exit, but you need the exit key."
            return "You leave the labyrinth with the treasure."
        if side != OPEN and frozenset([self.at, beyond(self.at, word)]) not in self.blown:
            obstacle = "wall" if side == WALL else "monolith"
            return f"You tried to go {word}, but a {obstacle} blocks the way." + self.drift("carries")
        self.at = beyond(self.at, word)
        return f"You went {word}" + self.enter(self.things[self.at])

    def enter(self, thing):
        if thing == "a pit":
            self.at = self.fall[self.at]
            return ", fell into a pit, and climbed out of another one."
        if "river" in thing:
            where = "into the river" if thing == "a river" else f"at the {thing[2:]}"
            return f" and stepped {where}." + self.drift("swept")
        if thing == "grenades":
            self.grenades = max(self.grenades, self.pack)
        if thing == "an empty tile" or thing in self.has:
            return " and stepped on an empty tile."
        if thing == "a chest" and "a key" not in self.has:
            return " and stepped on a tile with a chest. But you don't have a key."
        self.has.add(thing)
        if thing == "a boat":
            return " and found a boat."
        if "key" in thing:
            self.charges = 0
        outcome = {
            "a key": "You pick up the key.",
            "an exit key": "You pick up the exit key.",
            "a chest": "You open the chest with your key and take the treasure.",
            "grenades": f"You found grenades ({self.pack}).",
        }
        return f" and stepped on a tile with {thing}. {outcome[thing]}"

    def drift(self, verb):
        if "a boat" in self.has or self.at not in self.flow:
            return ""
        self.at = self.flow[self.at]
        if self.at not in self.flow:
            return f" The current {verb} you 1 tile to the mouth."
        self.at = self.flow[self.at]
        return f" The current {verb} you 2 tiles{'' if self.at in self.flow else ' to the mouth'}."
