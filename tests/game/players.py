"""Players and mazes for the tests."""

import json
import os
import subprocess

# It is won by going right three times.
CORRIDOR = "+---+---+---+\n| S   K   T  \n+---+---+---+"


def corridor_bundle(budget=10, systems=None, columns=3, **metadata):
    board = {
        "n": 1,
        "m": columns,
        "exit_edge": {"cell": [0, columns - 1], "dir": "right"},
        "walls": [],
        "features": {"0,1": [{"name": "key"}], "0,2": [{"name": "treasure"}]},
    }
    return {
        "format": "labyrinth.bundle.v1",
        "config": {"metadata": {"max_steps": budget, **metadata}, "systems": systems or {}},
        "generated": {"board": board, "start": {"pos": [0, 0]}},
    }


def write_bundle(path, *arguments, **keywords):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(corridor_bundle(*arguments, **keywords)))
    return path


class Scripted:
    """Plays a list of answers in each game, and then goes right. An exception in the list is raised."""

    def __init__(self, *scripts):
        self.scripts = list(scripts)
        self.heard = []

    def begin(self, start):
        self.script = list(self.scripts.pop(0)) if self.scripts else []
        return self.act(start)

    def act(self, reply):
        self.heard.append(reply)
        answer = self.script.pop(0) if self.script else "right"
        if isinstance(answer, BaseException):
            raise answer
        return answer


class Noisy(Scripted):
    def begin(self, start):
        print("from print")
        os.write(1, b"from the descriptor\n")
        subprocess.run(["echo", "from a program"], check=True)
        return super().begin(start)

    def picture(self, maze, actions, file_format):
        print("from the picture")
        return f"{maze.size.tolist()} {actions} {file_format}".encode()
