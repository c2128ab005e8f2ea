"""What all networks share: layers, attention, and the flat form of their parameters."""
