"""The fixed strings of the format. NOTICE credits them."""

import itertools
import re

from maze_jax.env.cells import ACTION_WORDS

_INSTRUCTION = (
    "You are a helpful assistant that solves mazes.  You will be given a maze represented by a series of tokens.  \n"
    "The tokens represent:\n"
    "- Coordinates: <|row-col|> (e.g., <|0-0|>, <|2-4|>)\n"
    "- Walls:  <|no_wall|>, <|up_wall|>, <|down_wall|>, <|left_wall|>, <|right_wall|>, <|up_down_wall|>, etc.\n"
    "- Origin: <|origin|>\n"
    "- Target: <|target|>\n"
    "- Movement: <|up|>, <|down|>, <|left|>, <|right|>, <|blank|>\n\n"
    "Your task is to output the sequence of movements (<|up|>, <|down|>, <|left|>, <|right|>) required to navigate "
    "from the origin to the target, based on the provided maze representation.  Think step by step. At each step, "
    "predict only the next movement token. Output only the move tokens, separated by spaces.\n"
    "MAZE:\n"
)
BEFORE_GRID = "MAZE:"
# For a chat template: the grid of the last message, without the instruction.
GRID_TEMPLATE = "{{ messages[-1].content.split('" + BEFORE_GRID + "')[-1] | trim }}"
THINK = "<think>\n"
THOUGHT = "\n</think>\n\n"
# For one wrong walk and for two: at a wrong turn, then at a dead end.
RESET_MESSAGES = (
    "Heading in the wrong direction. Let's reset to the origin and try a different path.",
    "Hit a dead end. Let's reset to the original point and find another way.",
    "Heading in the wrong direction.",
    "Hit a dead end.",
)
MARKERS = (*ACTION_WORDS, "blank", "origin", "target")
# For each set of closed sides, as bits by Action, in the order of the authors' added tokens.
WALLS = {
    sum(1 << side for side in closed): "_".join([*(ACTION_WORDS[side] for side in closed), "wall"])
    for count in range(5)
    for closed in itertools.combinations(range(4), count)
} | {0: "no_wall", 15: "all_wall"}


def token(name: str, spelling: str) -> str:
    return f"<|{name}|>" if spelling == "bars" else f"<{name}>"


def instruction(spelling: str) -> str:
    """Returns all of a prompt that comes before the grid."""
    return _INSTRUCTION if spelling == "bars" else re.sub(r"<\|([\w-]+)\|>", r"`<\1>`", _INSTRUCTION)


def coordinates(board: tuple[int, int]) -> list[str]:
    return [f"{row}-{column}" for row in range(board[0]) for column in range(board[1])]


def added_tokens(board: tuple[int, int], spelling: str) -> list[str]:
    """Returns what a pretrained tokenizer may be given: 48 tokens for a 5x5 board."""
    return [token(name, spelling) for name in (*coordinates(board), *MARKERS, *WALLS.values())]
