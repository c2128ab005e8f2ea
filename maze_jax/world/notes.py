"""What a reader must know before trusting a world model's score."""

from maze_jax.config.world import WorldConfig

FOREIGN_NOTE = (
    "These records are another simulator's, so their labels are trusted. What needs our rules is left out: "
    "replaying the walks, the trivial predictors, the scores by event and certificates."
)
NO_MAP_NOTE = (
    "These traces have no maps, so their sentences are trusted and their layouts are not known. "
    "An interval takes all traces with the same board and start as one layout."
)


def note_on_training(config: WorldConfig, trained_on: str | None) -> str | None:
    if config.paper_run and trained_on != "released":
        return "Trained and scored on generated sets, not on the released files: not a reproduction."
    return protocol_note(config)


def protocol_note(config: WorldConfig) -> str | None:
    if config.data.foreign:
        return FOREIGN_NOTE
    if config.data.context != "map" and config.data.reveal_map and config.model.name != "byte":
        return "The text has no map, but the frame is drawn from it (data.reveal_map): this is not a blind score."
    return None
