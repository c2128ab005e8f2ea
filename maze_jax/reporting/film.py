"""Drawing a walk: alone, or beside a model's frames and its belief. Shapes: F frames, H by W places, D width.

Frame 0 is the start, and frame n follows the nth action.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle
from PIL import Image

from maze_jax import plot_style
from maze_jax.aliases import Tree
from maze_jax.env import picture
from maze_jax.env.maze import Maze
from maze_jax.plot_style import COLUMN_INCHES, TEXT_POINTS, TITLE_POINTS
from maze_jax.reporting import marks
from maze_jax.reporting.marks import Cell, Kind, Mark

_WALK = "True walk"
_FRAME = "Latent frame"
_BELIEF = "Model's belief"
_COLOUR_BARS = {
    _FRAME: ("gray", "Brightness: change from the usual state\n(hue: principal components)"),
    _BELIEF: ("Oranges", "Probability"),
}
_PREDICTED_COLOUR = plot_style.GREEN

_MAX_STRIP_FRAMES = 20
_MAX_STRIP_COLUMNS = 3  # With more, the frames' titles would run into each other.
_MIN_STRIP_CELL = 0.125  # Inches. A smaller cell cannot hold a legible symbol.
_AXIS_INCHES = 0.4  # What an axis takes with its ticks and its label.
_MAX_ANIMATION_PIXELS = 600_000_000  # Over all frames, which Pillow holds at a byte a pixel while it writes a GIF.
_ANIMATION_DPI = 150
_MIN_ANIMATION_CELL = 24  # Pixels, as far as the width allows.
_MAX_ANIMATION_WIDTH = 1000  # Pixels.
_PALETTE_FRAMES = 8
# Beyond these, the numbers of the actions would hide the arrows.
_MIN_NUMBERED_CELL = 0.33  # Inches.
_MAX_NUMBERED_ACTIONS = 99
_MARGIN_CELLS = 0.6  # What `label_axes` adds to the board's rows and columns.


@dataclasses.dataclass(frozen=True)
class Film:
    """All that is drawn of a walk.

    Attributes:
        mazes, cells, titles: one for each frame. Frames between which the maze is unchanged share one object.
        steps: the marks of each action.
        ending: what came of the walk, if that is to be said.
        predicted: the cell where a model says that the walk ends.
        frames_lie_on_board: whether the places of `frames_FHWD` stand for the board's cells.
        believed_walls, believed_symbols: a player's own map: the probability that each side is shut [F, H, W, 4], and
            what it takes to lie in each cell [F, H, W].
    """

    mazes: Sequence[Maze]
    cells: Sequence[Cell]
    titles: Sequence[str]
    steps: Sequence[Sequence[Mark]]
    ending: str = ""
    predicted: Cell | None = None
    frames_FHWD: np.ndarray | None = None
    frames_lie_on_board: bool = True
    beliefs: np.ndarray | None = None
    believed_walls: np.ndarray | None = None
    believed_symbols: np.ndarray | None = None

    @property
    def views(self) -> list[str]:
        shown = {_WALK: self.cells, _FRAME: self.frames_FHWD, _BELIEF: self.beliefs}
        return [name for name, values in shown.items() if values is not None]

    @property
    def extent(self) -> np.ndarray:
        """The height and width of a panel, in cells."""
        return np.asarray(self.mazes[0].size) + _MARGIN_CELLS

    @functools.cached_property
    def colours_FHW3(self) -> np.ndarray:
        """The frames as colours. The hue is the first three principal components.

        A place is bright where it departs from its usual state.
        """
        frames_FHWD = self.frames_FHWD
        assert frames_FHWD is not None
        rows = frames_FHWD.reshape(-1, frames_FHWD.shape[-1])
        rows = np.pad(rows - rows.mean(0), ((0, 3), (0, 3)))  # So that there are always three.
        components = (rows @ np.linalg.svd(rows, full_matrices=False)[2][:3].T)[:-3]
        hues = (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
        change = np.linalg.norm(frames_FHWD - np.median(frames_FHWD, 0), axis=-1, keepdims=True)
        change /= change.max() + 1e-9
        return np.clip(0.6 * hues.reshape(*frames_FHWD.shape[:-1], 3) + 0.6 * change, 0, 1)


def whole_walk(film: Film) -> Figure:
    """Draws every action on one board, which has its objects where they lay at the start."""
    first = film.mazes[0]
    last = film.mazes[-1]
    cell = _cell_inches(film, COLUMN_INCHES - _AXIS_INCHES)
    scale = picture.symbol_scale(cell)
    numbers = marks.numbers_of(film.steps) if len(film.steps) <= _MAX_NUMBERED_ACTIONS else []
    is_numbered = numbers and cell >= _MIN_NUMBERED_CELL and not marks.numbers_overlap(numbers, cell)
    handles = _legend_handles(film, "end", {Kind.MOVE: "move n (n+: also later)"} if is_numbered else {})
    if film.predicted is not None:
        handles.append(_predicted_handle(film.predicted, first))

    figure = _figure(film.extent[0] * cell + _AXIS_INCHES, COLUMN_INCHES, handles)
    axes = figure.add_subplot()
    picture.label_axes(axes, first)
    picture.draw_maze(axes, first.replace(sides=last.sides), scale)
    marks.draw_blown_walls(axes, first, last, scale)
    if film.steps:
        marks.draw_marks(axes, _distinct(film.steps), scale)
        _draw_player(axes, film.cells[-1])
    if is_numbered:
        marks.draw_numbers(axes, numbers)
    if film.predicted is not None and _is_on_board(film.predicted, first):
        corner = film.predicted[1] - 0.42, film.predicted[0] - 0.42
        axes.add_patch(Rectangle(corner, 0.84, 0.84, fill=False, edgecolor=_PREDICTED_COLOUR, linewidth=3 * scale))
    figure.suptitle(film.ending or _count_actions(len(film.steps)), size=TITLE_POINTS, parse_math=False, wrap=True)
    return figure


def strip(film: Film) -> Figure:
    """Draws the frames side by side, in rows that fit a column. Of a long walk, it draws evenly spaced frames."""
    last = len(film.steps)
    frames = _evenly_spaced(film, _MAX_STRIP_FRAMES)
    views = film.views
    # A wide board needs a wide panel, so fewer of them share a row.
    room = COLUMN_INCHES - _AXIS_INCHES - 0.1
    fitting = int(room / (_MIN_STRIP_CELL * film.extent[1]))
    columns = min(len(frames), max(2, min(fitting, _MAX_STRIP_COLUMNS)))
    bands = math.ceil(len(frames) / columns)
    cell = _cell_inches(film, room / columns - 0.05)
    scale = picture.symbol_scale(cell)

    band_height = len(views) * (film.extent[0] * cell + 0.08) + 0.3  # With the titles above and the ticks below.
    colour_bars_height = 0.5 * (len(views) - 1)
    figure = _figure(bands * band_height + colour_bars_height, COLUMN_INCHES, _legend_handles(film, "player", {}))
    grid = figure.add_gridspec(bands * len(views), columns)
    for number, frame in enumerate(frames):
        band, column = divmod(number, columns)
        panels = {view: figure.add_subplot(grid[band * len(views) + row, column]) for row, view in enumerate(views)}
        for view, axes in panels.items():
            _label_panel(film, view, axes, shows_rows=column == 0, shows_columns=view == views[-1])
            axes.set_ylabel(f"{view}\n{axes.get_ylabel()}")
            axes.xaxis.label.set_visible(band == bands - 1)
        panels[_WALK].set_title(film.titles[frame], size=TEXT_POINTS, pad=0, parse_math=False)
        _draw_board(film, panels[_WALK], frame, scale)
        _draw_frame(film, panels, frame, scale)
    # The layout measures a colour bar again for each panel that it is given, and two corners span them all.
    top_right = figure.axes[(columns - 1) * len(views)]
    bottom_left = figure.axes[((bands - 1) * columns + 1) * len(views) - 1]
    for view in views[1:]:
        _add_colour_bar(figure, view, [top_right, bottom_left], shrink=0.8, pad=0.05 / figure.get_figheight())
    if len(frames) <= last:
        figure.suptitle(f"{len(frames)} of the walk's {last + 1:,} frames", size=TITLE_POINTS)
    return figure


def animation_frames(film: Film) -> Iterator[Image.Image]:
    """Yields a picture for each frame, and one more for the ending.

    All share one palette, so that a GIF need store only the pixels that change. One colour is left free to mark those.
    """
    shots = list(enumerate(film.titles))
    sample = _shoot(film, [shots[frame] for frame in _evenly_spaced(film, _PALETTE_FRAMES)])
    palette = Image.fromarray(np.concatenate(list(map(np.asarray, sample)))).quantize(255, Image.Quantize.FASTOCTREE)
    if film.ending:
        shots.append((len(film.steps), film.ending))
    for image in _shoot(film, shots):
        yield image.quantize(palette=palette, dither=Image.Dither.NONE)


def _shoot(film: Film, shots: Sequence[tuple[int, str]]) -> Iterator[Image.Image]:
    """Yields a picture for each frame and title, with the views in a row."""
    views = film.views
    # An animation is for a screen, which has room for two columns.
    width = COLUMN_INCHES if len(views) == 1 else 2 * COLUMN_INCHES
    cell = _cell_inches(film, width / len(views) - _AXIS_INCHES)
    scale = picture.symbol_scale(cell)
    above_and_below = _AXIS_INCHES if len(views) == 1 else 1.1  # The views' names and colour bars need room.
    figure = _figure(film.extent[0] * cell + above_and_below, width, _legend_handles(film, "player", {}))
    figure.set_dpi(_animation_dpi(figure, cell, len(film.cells)))
    panels = dict(zip(views, figure.subplots(1, len(views), squeeze=False)[0], strict=True))
    for view, axes in panels.items():
        _label_panel(film, view, axes)
        axes.set_title(view if len(views) > 1 else "", size=TITLE_POINTS, pad=0)
        if view in _COLOUR_BARS:
            _add_colour_bar(figure, view, [axes], shrink=0.8, fraction=0.05, pad=0.02)

    # To draw a whole figure takes ten times as long as to add what has changed to a copy of its pixels.
    canvas = FigureCanvasAgg(figure)
    title = figure.suptitle(film.ending or film.titles[0], size=TITLE_POINTS, parse_math=False, wrap=True, color="none")
    canvas.draw()
    title.set_color("black")
    blank = canvas.copy_from_bbox(figure.bbox)
    drawn_maze = None
    for frame, text in shots:
        if film.mazes[frame] is not drawn_maze:
            drawn_maze = film.mazes[frame]
            canvas.restore_region(blank)
            _draw_board(film, panels[_WALK], frame, scale)
            _paint_and_clear(panels[_WALK])
            board = canvas.copy_from_bbox(figure.bbox)
        canvas.restore_region(board)
        _draw_frame(film, panels, frame, scale)
        for axes in panels.values():
            _paint_and_clear(axes)
        title.set_text(text)
        figure.draw_artist(title)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _animation_dpi(figure: Figure, cell: float, frames: int) -> float:
    """Returns a resolution at which cells of that many inches are clear, unless the frames would not fit in memory."""
    width, height = figure.get_size_inches()
    wanted = max(_ANIMATION_DPI, _MIN_ANIMATION_CELL / cell)
    return min(wanted, _MAX_ANIMATION_WIDTH / width, math.sqrt(_MAX_ANIMATION_PIXELS / (frames * width * height)))


def _evenly_spaced(film: Film, max_frames: int) -> list[int]:
    """Returns the numbers of all frames, or of that many from the first to the last."""
    return np.linspace(0, len(film.steps), min(len(film.cells), max_frames)).round().astype(int).tolist()


def _cell_inches(film: Film, width: float) -> float:
    """Returns the size of a cell at which the board fills that many inches, unless it would then be too tall."""
    rows, columns = film.extent
    return float(min(width / columns, 1.5 * width / rows))


def _figure(height: float, width: float, handles: Sequence[Artist]) -> Figure:
    """Returns a figure with a legend, and that many inches for the rest, besides a line for the title."""
    legend_rows = math.ceil(len(handles) / picture.legend_columns(width))
    figure = plot_style.new_figure(height + 0.35 + 0.15 * legend_rows, width)
    picture.add_legend(figure, handles)
    return figure


def _legend_handles(film: Film, player: str, labels: dict[Kind, str]) -> list[Artist]:
    first = film.mazes[0]
    last = film.mazes[-1]
    handles = picture.legend_handles(first)
    if film.steps or player != "end":
        handles.insert(1, Line2D([], [], color=picture.PLAYER_COLOUR, marker="o", ms=6, alpha=0.6, ls="", label=player))
    has_blown_walls = not np.array_equal(first.sides, last.sides)
    if film.believed_walls is not None:
        handles.append(Line2D([], [], color="black", alpha=0.35, linewidth=2, label="belief: fainter is less sure"))
        handles.append(Line2D([], [], linestyle="", label="belief: ~ river, O pit"))
    return handles + marks.legend_handles(film.steps, labels, has_blown_walls=has_blown_walls)


def _predicted_handle(cell: Cell, maze: Maze) -> Artist:
    if not _is_on_board(cell, maze):
        return Line2D([], [], linestyle="", label="predicted: off the board")
    return Line2D([], [], color=_PREDICTED_COLOUR, marker="s", ms=7, mew=1.5, mfc="none", ls="", label="predicted end")


def _is_on_board(cell: Cell, maze: Maze) -> bool:
    return all(0 <= index < size for index, size in zip(cell, np.asarray(maze.size).tolist(), strict=True))


def _count_actions(count: int) -> str:
    return {0: "Start", 1: "1 action"}.get(count, f"{count:,} actions")


def _label_panel(film: Film, view: str, axes: Axes, *, shows_rows: bool = True, shows_columns: bool = True) -> None:
    picture.label_axes(axes, film.mazes[0], shows_rows=shows_rows, shows_columns=shows_columns)
    if view == _FRAME and not film.frames_lie_on_board:
        axes.set(xticks=[], yticks=[], xlabel="", ylabel="Slots, in no order")


def _add_colour_bar(figure: Figure, view: str, panels: list[Axes], **placing: Tree) -> None:
    colour_map, label = _COLOUR_BARS[view]
    colours = ScalarMappable(Normalize(0, 1), colour_map)
    bar = figure.colorbar(colours, ax=panels, location="bottom", aspect=35, panchor=False, **placing)
    bar.set_label(label, size=TEXT_POINTS)
    plot_style.size_labels(bar.ax)


def _draw_board(film: Film, axes: Axes, frame: int, scale: float) -> None:
    picture.draw_maze(axes, film.mazes[frame], scale)
    marks.draw_blown_walls(axes, film.mazes[0], film.mazes[frame], scale)


def _draw_frame(film: Film, panels: dict[str, Axes], frame: int, scale: float) -> None:
    """Draws all of a frame but the board. The model's panels get nothing of the true maze but its size."""
    maze = film.mazes[frame]
    if frame:
        marks.draw_marks(panels[_WALK], _distinct(film.steps[: frame - 1]), scale, alpha=0.25)
        marks.draw_marks(panels[_WALK], film.steps[frame - 1], scale)
    _draw_player(panels[_WALK], film.cells[frame])
    if _FRAME in panels:
        picture.draw_cells(panels[_FRAME], film.colours_FHW3[frame], maze)
    if _BELIEF in panels and film.beliefs is not None:
        rows, columns = np.asarray(maze.size).tolist()
        picture.draw_cells(panels[_BELIEF], film.beliefs[frame, :rows, :columns], maze, cmap="Oranges", vmin=0, vmax=1)
    if film.believed_walls is not None and film.believed_symbols is not None:
        picture.draw_believed_map(panels[_BELIEF], film.believed_walls[frame], film.believed_symbols[frame], scale)


def _draw_player(axes: Axes, cell: Cell) -> None:
    axes.add_patch(Circle(cell[::-1], 0.18, facecolor=picture.PLAYER_COLOUR, edgecolor="none", alpha=0.6))


def _distinct(steps: Sequence[Sequence[Mark]]) -> list[Mark]:
    return list(dict.fromkeys(itertools.chain.from_iterable(steps)))


def _paint_and_clear(axes: Axes) -> None:
    """Paints what the axes hold onto the canvas, and removes it from them."""
    artists = [*axes.images, *axes.collections, *axes.patches, *axes.lines, *axes.texts]
    for artist in sorted(artists, key=Artist.get_zorder):
        axes.draw_artist(artist)
        artist.remove()
