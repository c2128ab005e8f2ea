"""Counting the kernels of a training step in the text of XLA's optimised program."""

import functools
import re
from collections import Counter

from maze_jax.training.step import STEPS_SCOPE

_LAUNCHES = (
    *("fusion", "custom-call", "copy", "sort", "all-reduce", "all-gather", "reduce-scatter"),
    *("all-reduce-start", "all-gather-start", "copy-start", "async-start", "fusion-start", "reduce-scatter-start"),
)
_COMPUTATION = re.compile(r"^(?:ENTRY )?%?([\w.-]+) \(.*\{$")
_OPERATION = re.compile(r" = (?:\(.*?\)|\S+) ([a-z][\w-]*)\(")


def count_kernels(program: str, steps_a_block: int) -> tuple[float, int]:
    """Returns the kernels of one step, and its loops of unknown length, whose bodies count once.

    A loop counts times its trips, and a choice as its largest branch. Batches are drawn for a block of steps at once,
    and a step has its share of that. What a call does once, around its blocks, is left out.
    """
    computations: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in program.splitlines():
        opening = _COMPUTATION.match(line)
        if opening:
            lines = computations[opening[1]] = []
        elif line.startswith("  "):
            lines.append(line)

    def called(line: str, *keys: str) -> list[str]:
        lists = re.findall(rf"\b(?:{'|'.join(keys)})=(\{{[^}}]*\}}|\S+)", line)
        return re.findall(r"[\w.-]+", " ".join(lists))

    def is_steps(line: str) -> bool:
        return " while(" in line and f'/{STEPS_SCOPE}/while"' in line

    def of_line(line: str) -> Counter:
        match = _OPERATION.search(line)
        operation = match[1] if match else ""
        if operation == "conditional":
            branches = called(line, "branch_computations", "true_computation", "false_computation")
            return max(map(within, branches), key=lambda counts: counts["kernels"])
        if operation == "call":
            return within(called(line, "to_apply")[0])
        if operation != "while":
            return Counter(kernels=int(operation in _LAUNCHES))
        body, condition = (within(called(line, key)[0]) for key in ("body", "condition"))
        trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
        if trips:  # Its condition is never computed.
            return Counter(kernels=int(trips[1]) * body["kernels"], open_loops=body["open_loops"])
        return body + condition + Counter(open_loops=not is_steps(line))

    @functools.cache
    def within(name: str) -> Counter:
        return sum(map(of_line, computations[name]), Counter())

    [(block, steps)] = [(name, line) for name, lines in computations.items() for line in lines if is_steps(line)]
    step = of_line(steps)["kernels"]
    total = within(block)
    return step + (total["kernels"] - step) / steps_a_block, total["open_loops"]
