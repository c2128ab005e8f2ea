"""The flags that name the reference and the released datasets."""

import argparse
from pathlib import Path


def folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


def parse_with_sources(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Adds `--reference` and `--data` to the parser's flags, and checks what they name."""
    flag = parser.add_argument
    flag("--reference", type=folder, metavar="DIR", help="your checkout of agimaze-predict")
    flag("--data", type=folder, metavar="DIR", help="the released datasets (default: the checkout's, or generated)")
    arguments = parser.parse_args(argv)
    if arguments.reference and not (arguments.reference / "src/agimaze_predict").is_dir():
        parser.error(f"--reference: {arguments.reference} has no src/agimaze_predict")
    arguments.data = arguments.data or (arguments.reference and arguments.reference / "datasets")
    if arguments.data and not any(arguments.data.glob("seq/3x3-keys-*.jsonl")):
        parser.error(f"{arguments.data} lacks the released seq/ files; name their folder with --data")
    return arguments
