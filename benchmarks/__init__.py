"""Speed and memory, ours and the peers' side by side. docs/performance.md has the method."""
