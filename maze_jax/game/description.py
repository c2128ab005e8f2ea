"""What a person or a language model is told before a game."""

from maze_jax.aliases import Json

# As in the game's own description, the boat, the grenades and the flashlight are named but not explained.
RULES = """\
You are in a maze on a grid, and you cannot see it. Cells are (row, column), counted from (0, 0) at the top left. You
know the size of the board and the cell where you start. After each action, one message tells you what happened.

To win, find the key, open the chest with it to take the treasure, and leave through the exit. Some mazes also have an
exit key, without which you cannot leave. You pick a thing up by stepping on its cell.

You move up, down, left or right. A wall between two cells stops you. So does the monolith, which surrounds the board
and has one gap: the exit.

A river flows from its source to its mouth. If you step into it, or bump into something while you are in it, the current
carries you up to two cells downstream. You are told how far, but not which way. The mouth carries nobody.

Pits are joined in cycles. If you step on a pit, you climb out of the next pit of its cycle, and are not told where.

Some mazes have a boat, grenades or a flashlight. Every action costs one step, even if it fails, so waste none."""


def opening_lines(start: Json) -> list[str]:
    """Returns the facts of a player's `start`, in the words that the published agents read."""
    info = start["info"]
    board = start["task_meta"]["board"]
    cell = start["task_meta"]["start"]
    lines = []
    if info is not None:
        lines.append(f"info: rivers={info['rivers']} pits={info['pits_cycles']}x{info['pits_cycle_len']}")
    lines.append(f"board size: n={board['n']} rows, m={board['m']} cols")
    lines.append(f"start position (row,col): ({cell['row']},{cell['col']})")
    lines.append(f"actions: {', '.join(start['actions'])}")
    return lines


def blank_map(task_meta: Json) -> str:
    """Returns a dotted grid of the board's size, with S on the start."""
    columns = task_meta["board"]["m"]
    border = "+ . " * columns + "+"
    lines = [border]
    for row in range(task_meta["board"]["n"]):
        cells = [".   "] * columns
        if row == task_meta["start"]["row"]:
            cells[task_meta["start"]["col"]] = ". S "
        lines += ["".join(cells) + ".", border]
    return "\n".join(lines)
