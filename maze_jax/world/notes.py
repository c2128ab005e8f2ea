"""What a reader must know before trusting a world model's score."""

from maze_jax.config.world import WorldConfig

GENERATED = ("stream", "generated")
FOREIGN_NOTE = (
    "These records are another simulator's, so their labels are trusted. What needs our rules is left out: "
    "replaying the walks, the trivial predictors, the scores by event and certificates."
)


def note_on_training(config: WorldConfig, trained_on: str | None) -> str | None:
    if config.paper_run and trained_on != "released":
        return "Trained and scored on generated sets, not on the released files: not a reproduction."
    files = [config.data.valid_files, config.data.test_files]
    return protocol_note(config, trained_on, on_files=any(files) if trained_on in GENERATED else bool(files[1]))


def protocol_note(config: WorldConfig, trained_on: str | None, *, on_files: bool) -> str | None:
    if config.data.foreign:
        return FOREIGN_NOTE + " The run has no test files, so its test split is its validation split." * (
            not config.data.test_files
        )
    notes = []
    if trained_on in GENERATED and on_files:
        notes.append(
            "This run trained on generated mazes. The released files are outside our split by layout, so a score "
            "on them is not a reproduction of the paper's, and training may have seen their layouts."
        )
    if trained_on not in GENERATED and not on_files:
        notes.append("This run trained on files, which may hold layouts of the generated test split.")
    if config.data.context != "map" and config.data.reveal_map and config.model.name != "byte":
        notes.append(
            "The text has no map, but the frame is drawn from it (data.reveal_map): this is not a blind score."
        )
    return " ".join(notes) or None
