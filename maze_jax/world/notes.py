"""What a reader must know before trusting a world model's score."""

FOREIGN_NOTE = (
    "These records are another simulator's, so their labels are trusted. What needs our rules is left out: "
    "replaying the walks, the trivial predictors, the scores by event and certificates."
)
NO_MAP_NOTE = (
    "These traces have no maps, so their sentences are trusted and their layouts are not known. "
    "An interval takes all traces with the same board and start as one layout."
)
