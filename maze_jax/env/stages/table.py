"""The settings and budgets of the game's stages, named as its folders of mazes are."""

from maze_jax.env.stages import config


def _stage(
    size: tuple[int, int],
    budget: int,
    mean_degree: float,
    rivers: tuple[float, float, float] | None,
    pits: tuple[int, int] | None,
    *,
    exit_key: bool = False,
    boat: bool = False,
    grenades: bool = False,
    charges: int = 0,
) -> config.StageConfig:
    """Returns a stage.

    `rivers` is their density, `mean_len` and walls for each cell; `pits` is cycles and their length.
    """
    density, mean_len, river_walls = rivers or (0.3, 1.4, 1.0)
    cycles, cycle_len = pits or (2, 3)
    systems = config.Systems(
        walls=config.Walls(target_mean_degree=mean_degree, target_mean_river_walls=river_walls),
        exit_key=exit_key,
        rivers=config.Rivers(enabled=bool(rivers), density=density, mean_len=mean_len, adj_penalty=0.4),
        pits_cfg=config.Pits(enabled=bool(pits), cycles=cycles, cycle_len=cycle_len),
        grenades=config.Grenades(enabled=grenades),
        boats=config.Boats(enabled=boat),
        flashlight=config.Flashlight(enabled=True, charges=charges) if charges else config.Flashlight(),
    )
    return config.StageConfig(config.Metadata(budget), config.Board(*size), systems)


STAGE_CONFIGS = {
    "CLASSIC/EASY/pits/4x4": _stage((4, 4), 65, 2.0, None, (1, 3)),
    "CLASSIC/EASY/pits/4x6": _stage((4, 6), 110, 1.9, None, (2, 2)),
    "CLASSIC/EASY/pits/5x5": _stage((5, 5), 100, 2.0, None, (1, 4)),
    "CLASSIC/EASY/rivers/4x4": _stage((4, 4), 60, 2.0, (0.3, 1.4, 0.3), None),
    "CLASSIC/EASY/rivers/5x5": _stage((5, 5), 80, 2.0, (0.28, 1.4, 0.3), None),
    "CLASSIC/EASY/rivers/6x6": _stage((6, 6), 160, 2.0, (0.28, 1.4, 0.3), None),
    "CLASSIC/EASY/rivers+pits/4x5": _stage((4, 5), 75, 2.0, (0.28, 1.4, 0.3), (1, 2)),
    "CLASSIC/EASY/rivers+pits/5x5": _stage((5, 5), 100, 2.0, (0.25, 1.4, 0.35), (1, 3)),
    "CLASSIC/EASY/rivers+pits/5x6": _stage((5, 6), 120, 2.0, (0.25, 1.4, 0.35), (2, 2)),
    "CLASSIC/EASY/rivers+pits/6x6": _stage((6, 6), 160, 2.0, (0.27, 0.9, 0.35), (1, 3)),
    "CLASSIC/MEDIUM/pits/4x7": _stage((4, 7), 120, 1.8, None, (2, 2), exit_key=True),
    "CLASSIC/MEDIUM/pits/5x5": _stage((5, 5), 110, 1.8, None, (1, 4), exit_key=True),
    "CLASSIC/MEDIUM/pits/6x6": _stage((6, 6), 145, 1.8, None, (1, 5), exit_key=True),
    "CLASSIC/MEDIUM/rivers/5x5": _stage((5, 5), 90, 1.9, (0.3, 1.4, 0.3), None, exit_key=True),
    "CLASSIC/MEDIUM/rivers/6x6": _stage((6, 6), 160, 1.9, (0.28, 1.4, 0.3), None, exit_key=True),
    "CLASSIC/MEDIUM/rivers/7x7": _stage((7, 7), 180, 1.9, (0.29, 1.3, 0.3), None, exit_key=True),
    "CLASSIC/MEDIUM/rivers+pits/5x5": _stage((5, 5), 100, 1.8, (0.25, 1.4, 0.35), (1, 3), exit_key=True),
    "CLASSIC/MEDIUM/rivers+pits/5x7": _stage((5, 7), 160, 1.8, (0.3, 0.9, 0.35), (1, 3), exit_key=True),
    "CLASSIC/MEDIUM/rivers+pits/6x6": _stage((6, 6), 160, 1.8, (0.3, 1.5, 0.38), (2, 2), exit_key=True),
    "CLASSIC/MEDIUM/rivers+pits/7x7": _stage((7, 7), 190, 1.8, (0.28, 1.5, 0.45), (1, 4), exit_key=True),
    "CLASSIC/HARD/pits/5x7": _stage((5, 7), 150, 1.6, None, (1, 5), exit_key=True),
    "CLASSIC/HARD/pits/6x8": _stage((6, 8), 210, 1.6, None, (1, 6), exit_key=True),
    "CLASSIC/HARD/pits/7x7": _stage((7, 7), 210, 1.6, None, (2, 3), exit_key=True),
    "CLASSIC/HARD/rivers/5x6": _stage((5, 6), 120, 1.4, (0.33, 1.4, 0.35), None, exit_key=True),
    "CLASSIC/HARD/rivers/7x7": _stage((7, 7), 180, 1.7, (0.33, 1.2, 0.35), None, exit_key=True),
    "CLASSIC/HARD/rivers/8x8": _stage((8, 8), 210, 1.6, (0.35, 1.2, 0.4), None, exit_key=True),
    "CLASSIC/HARD/rivers+pits/6x7": _stage((6, 7), 190, 1.7, (0.3, 1.2, 0.35), (1, 4), exit_key=True),
    "CLASSIC/HARD/rivers+pits/7x7": _stage((7, 7), 210, 1.7, (0.3, 1.2, 0.35), (1, 5), exit_key=True),
    "CLASSIC/HARD/rivers+pits/7x8": _stage((7, 8), 230, 1.7, (0.3, 1.2, 0.35), (2, 3), exit_key=True),
    "EXTENDED/boat/STAGE-01-4x4": _stage((4, 4), 50, 1.6, (0.35, 1.4, 0.3), None, boat=True),
    "EXTENDED/boat/STAGE-02-4x5": _stage((4, 5), 65, 1.6, (0.35, 1.4, 0.3), None, boat=True),
    "EXTENDED/boat/STAGE-03-5x5": _stage((5, 5), 85, 1.6, (0.35, 0.9, 0.33), None, boat=True),
    "EXTENDED/boat/STAGE-04-5x6": _stage((5, 6), 110, 1.6, (0.35, 0.9, 0.33), None, exit_key=True, boat=True),
    "EXTENDED/boat/STAGE-05-5x7": _stage((5, 7), 140, 1.6, (0.35, 0.9, 0.33), (1, 3), exit_key=True, boat=True),
    "EXTENDED/boat/STAGE-06-6x6": _stage((6, 6), 140, 1.6, (0.35, 1.3, 0.33), (2, 2), exit_key=True, boat=True),
    "EXTENDED/boat/STAGE-07-6x7": _stage((6, 7), 160, 1.6, (0.35, 1.3, 0.33), (1, 4), exit_key=True, boat=True),
    "EXTENDED/boat/STAGE-08-7x7": _stage((7, 7), 175, 1.6, (0.35, 1.3, 0.33), (1, 5), exit_key=True, boat=True),
    "EXTENDED/flashlight/STAGE-01-4x4": _stage((4, 4), 50, 1.6, (0.37, 1.4, 0.3), None, charges=6),
    "EXTENDED/flashlight/STAGE-02-4x5": _stage((4, 5), 65, 1.6, (0.37, 1.4, 0.3), None, charges=6),
    "EXTENDED/flashlight/STAGE-03-5x5": _stage((5, 5), 85, 1.6, (0.37, 1.4, 0.3), None, charges=6),
    "EXTENDED/flashlight/STAGE-04-5x6": _stage((5, 6), 110, 1.6, (0.37, 1.4, 0.4), None, exit_key=True, charges=6),
    "EXTENDED/flashlight/STAGE-05-5x7": _stage((5, 7), 140, 1.6, (0.37, 1.2, 0.4), (1, 3), exit_key=True, charges=7),
    "EXTENDED/flashlight/STAGE-06-6x6": _stage((6, 6), 140, 1.6, (0.37, 1.2, 0.4), (2, 2), exit_key=True, charges=7),
    "EXTENDED/flashlight/STAGE-07-6x7": _stage((6, 7), 160, 1.6, (0.37, 1.2, 0.4), (1, 4), exit_key=True, charges=7),
    "EXTENDED/flashlight/STAGE-08-7x7": _stage((7, 7), 175, 1.6, (0.37, 1.2, 0.4), (1, 5), exit_key=True, charges=8),
    "EXTENDED/grenades/STAGE-01-4x4": _stage((4, 4), 55, 1.6, (0.35, 1.4, 0.3), None, grenades=True),
    "EXTENDED/grenades/STAGE-02-4x5": _stage((4, 5), 75, 1.6, (0.35, 1.4, 0.3), None, grenades=True),
    "EXTENDED/grenades/STAGE-03-5x5": _stage((5, 5), 95, 1.6, (0.35, 1.1, 0.3), None, grenades=True),
    "EXTENDED/grenades/STAGE-04-5x6": _stage((5, 6), 125, 1.6, (0.35, 1.1, 0.3), (1, 2), exit_key=True, grenades=True),
    "EXTENDED/grenades/STAGE-05-5x7": _stage((5, 7), 140, 1.6, (0.35, 1.1, 0.3), (2, 2), exit_key=True, grenades=True),
    "EXTENDED/grenades/STAGE-06-6x6": _stage((6, 6), 140, 1.6, (0.35, 1.1, 0.3), (1, 3), exit_key=True, grenades=True),
    "EXTENDED/grenades/STAGE-07-6x7": _stage((6, 7), 160, 1.6, (0.35, 1.1, 0.3), (1, 3), exit_key=True, grenades=True),
    "EXTENDED/grenades/STAGE-08-7x7": _stage((7, 7), 200, 1.7, (0.3, 1.2, 0.35), (1, 4), exit_key=True, grenades=True),
    "TRAINING/S3-full/STAGE-03": _stage((4, 5), 200, 2.0, (0.3, 1.4, 1.1), (1, 2), exit_key=True),
    "TRAINING/S3-full/STAGE-06": _stage((4, 6), 250, 1.8, (0.36, 1.0, 1.1), (1, 2), exit_key=True),
}

SCORED_STAGES = tuple(name for name in STAGE_CONFIGS if not name.startswith("TRAINING/"))
