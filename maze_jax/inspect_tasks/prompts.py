"""What a language model is asked. Raise `VERSION` with any change, since scores depend on the wording."""

from collections.abc import Sequence

from maze_jax.aliases import Json
from maze_jax.env.cells import Action
from maze_jax.env.rules import CLASSIC_KINDS
from maze_jax.game.description import RULES, blank_map, opening_lines
from maze_jax.text.sentences import EVENTS, event_text

VERSION = 1

_MAP_RULES = """\
Below is the map of a maze. Cells are (row, column), counted from (0, 0) at the top left. The symbol of cell (r, c) \
stands on line 2r+1 of the map, at character 4c+2, both counted from 0. `---` and `|` are walls. The outer wall is \
called the monolith, and its one gap is the exit.

S is the player, K the key, T the treasure chest and E the exit key. ^ v < > are cells of a river, which point the way \
it flows, and m is its mouth. Digits are pits, numbered in the order of their cycle.

Each action moves the player one cell up, down, left or right, by these rules:
1. A wall or the monolith blocks the move, and the player stays.
2. After a move, blocked or not, a player on an arrow drifts two cells downstream, or one if that reaches the mouth.
3. A player who enters a pit climbs out of the next pit of its cycle. The last pit leads to the first.
4. A player who enters the cell of the key or of the exit key picks it up. Entering the chest's cell with the key \
takes the treasure. These cells are then empty.
5. Moving into the exit wins if the player has the treasure, and the exit key if the maze has one. Otherwise the \
player stays, and does not drift."""

_HIDDEN_CELL = """\
S hides whatever its cell holds. If an arrow points at S, the player is in the river, and the rest of the river shows \
whether that cell is an arrow or the mouth."""

_ASK_POSITION = """\
The player starts empty-handed and takes the actions in order. In which cell does it end? If it wins, name the cell \
beyond the exit. You may reason first. End your reply with the cell in the form <POS>(row, column)</POS>."""

_ASK_SENTENCE = """\
The player starts empty-handed. Each <TXT> is what the game printed after the action before it. What does it print \
after the last action? You may reason first. End your reply with the exact text in the form <TXT>text</TXT>."""

_DRIFT_CLAUSES = """\
After a drift the text goes on, after one space, with "The current swept you N." if the player stepped into the river, \
or with "The current carries you N." if the move was blocked. N is "2 tiles", "2 tiles to the mouth" or "1 tile to the \
mouth". The river's source is the arrow at which no other arrow points."""

_PUZZLE = """\
Find a way through the maze below, from the origin to the target.

Each cell is three tokens. The first gives its row and column, counted from 0 at the top left. The second lists its \
closed sides: <|up_left_wall|> has walls above and to the left, and <|no_wall|> has none. The third marks the cell as \
<|origin|>, <|target|> or <|blank|>.

The moves are <|up|>, <|down|>, <|left|> and <|right|>. No move may cross a wall, and the last one must end on the \
target. You may reason first. End your reply with all the moves between <answer> and </answer>, as in \
<answer><|down|><|right|></answer>.

MAZE:
"""

_ASK_ACTION = """\
Take one action in each reply. You may reason first. End the reply with the action between <action> and </action>, as \
in <action>up</action>."""


def position_prompt(record_input: str, *, may_hide_cell: bool) -> str:
    """Asks where the walk of a position record ends."""
    rules = [_MAP_RULES, _HIDDEN_CELL] if may_hide_cell else [_MAP_RULES]
    return "\n\n".join([*rules, record_input, _ASK_POSITION])


def sentence_prompt(map_block: str, earlier: Sequence[str]) -> str:
    """Asks for the next sentence of a trace. `earlier` are its ACT and TXT blocks, up to the last action."""
    sentences = [event_text(Action.UP, kind, drift) for kind, drift in EVENTS if kind < CLASSIC_KINDS and not drift]
    wording = "\n".join(["After each action the game prints one of these texts, shown here for `up`:", *sentences])
    return "\n\n".join([_MAP_RULES, wording, _DRIFT_CLAUSES, "\n".join([map_block, *earlier]), _ASK_SENTENCE])


def puzzle_prompt(grid: str) -> str:
    return _PUZZLE + grid


def game_prompt(start: Json) -> str:
    """Opens a game with the protocol's `start` message, which has no budget."""
    facts = "\n".join([*opening_lines(start), blank_map(start["task_meta"])])
    return "\n\n".join([RULES, _ASK_ACTION, facts, game_reply("Game has started.", start["inventory"])])


def game_reply(text: str, inventory: Json) -> str:
    held = ", ".join(f"{item}={str(value).lower()}" for item, value in inventory.items())
    return f"{text}\ninventory: {held}"
