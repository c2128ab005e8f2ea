"""The rules in plain Python, on the map's text alone. It shares no code with the package."""

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
ARROWS = dict(zip("^v<>", MOVES.values(), strict=True))


class Game:
    def __init__(self, text):
        self.lines = text.split("\n")
        rows, columns = len(self.lines) // 2, len(self.lines[0]) // 4
        self.cells = {(r, c): self.lines[2 * r + 1][4 * c + 2] for r in range(rows) for c in range(columns)}
        self.at = self.find("S")
        self.has = set() if "E" in text else {"E"}

    def find(self, symbol):
        return next((cell for cell, held in self.cells.items() if held == symbol), None)

    def is_open(self, cell, move):
        return self.lines[2 * cell[0] + 1 + move[0]][4 * cell[1] + 2 + 2 * move[1]] == " "

    def distances(self, origin):
        found, queue = {origin: 0}, [origin]
        for cell in queue:
            for move in MOVES.values():
                beyond = add(cell, move)
                if beyond in self.cells and beyond not in found and self.is_open(cell, move):
                    found[beyond] = found[cell] + 1
                    queue.append(beyond)
        return found

    def exits(self):
        sides = [(cell, move) for cell in self.cells for move in MOVES.values()]
        return [cell for cell, move in sides if add(cell, move) not in self.cells and self.is_open(cell, move)]

    def play(self, word):
        """Takes an action and returns its sentence."""
        beyond = add(self.at, MOVES[word])
        if not self.is_open(self.at, MOVES[word]):
            obstacle = "wall" if beyond in self.cells else "monolith"
            return f"You tried to go {word}, but a {obstacle} blocks the way." + self.drift("carries")
        if beyond not in self.cells:
            if "T" not in self.has:
                return f"You went {word} and found the exit, but you stay to find the treasure."
            if "E" not in self.has:
                return f"You went {word} and found the exit, but you need the exit key."
            return "You leave the labyrinth with the treasure."
        self.at, symbol = beyond, self.cells[beyond]
        if symbol.isdigit():
            self.at = self.find(str(int(symbol) + 1)) or self.find("1")
            return f"You went {word}, fell into a pit, and climbed out of another one."
        return f"You went {word} and stepped " + self.enter(symbol)

    def enter(self, symbol):
        if symbol in ARROWS:
            host_batch = any(add(cell, ARROWS[held]) == self.at for cell, held in self.cells.items() if held in ARROWS)
            return ("into the river." if host_batch else "at the river source.") + self.drift("swept")
        if symbol == "m":
            return "at the river mouth."
        if symbol not in "KTE" or symbol in self.has:
            return "on an empty tile."
        if symbol == "T" and "K" not in self.has:
            return "on a tile with a chest. But you don't have a key."
        self.has.add(symbol)
        return {
            "K": "on a tile with a key. You pick up the key.",
            "E": "on a tile with an exit key. You pick up the exit key.",
            "T": "on a tile with a chest. You open the chest with your key and take the treasure.",
        }[symbol]

    def drift(self, verb):
        tiles = 0
        while tiles < 2 and self.cells[self.at] in ARROWS:
            self.at, tiles = add(self.at, ARROWS[self.cells[self.at]]), tiles + 1
        if not tiles:
            return ""
        end = " to the mouth" if self.cells[self.at] == "m" else ""
        return f" The current {verb} you {tiles} tile{'s' * (tiles > 1)}{end}."


def add(cell, move):
    return cell[0] + move[0], cell[1] + move[1]


def game_graph(text):
    """For each state that a player can reach: its fewest actions, and the states after it. The win is None."""
    game = Game(text)
    steps, after = {(game.at, frozenset(game.has)): 0}, {None: []}
    for state in (queue := list(steps)):
        after[state] = []
        for word in MOVES:
            game.at, game.has = state[0], set(state[1])
            following = None if game.play(word).startswith("You leave") else (game.at, frozenset(game.has))
            after[state].append(following)
            if following not in steps:
                steps[following] = steps[state] + 1
                queue += [following] * bool(following)
    return steps, after


def fewest_steps(text):
    return game_graph(text)[0].get(None)


def has_trap(text):
    after, hopeful = game_graph(text)[1], {None}
    while more := {state for state in after if state not in hopeful and hopeful.intersection(after[state])}:
        hopeful |= more
    return len(hopeful) < len(after)


def wins(text, words):
    game = Game(text)
    return [game.play(word).startswith("You leave") for word in words] == [False] * (len(words) - 1) + [True]
