"""The results as text."""

from collections.abc import Iterator

from benchmarks.timing import Result
from maze_jax.reporting.tables import Table

_IN_THE_TABLE = (
    "median",
    "low",
    "high",
    "samples",
    "compile_seconds",
    "peak_megabytes",
    "device_megabytes",
    "ratio",
    "unit",
    "peer",
)


def describe(results: Result) -> str:
    rows = [row for name, result in results.items() for row in _rows(name, result, result)]
    header = ["Benchmark", "Median (lowest to highest)", "Compiling, s", "Peak MiB", "Ratio"]
    others = [line for name, result in results.items() for line in _other_figures(name, result)]
    text = "\n".join(others)
    return f"{Table(header, rows).markdown()}\n\n{text}" if rows else text


def failures(result: Result) -> Iterator[str]:
    for key, value in result.items():
        if isinstance(value, dict):
            yield from failures(value)
        elif key == "failed":
            yield value


def _rows(name: str, result: Result, work: Result) -> Iterator[list[str]]:
    if "median" in result:
        rate = "{median:.3g} ({low:.3g} to {high:.3g}) ".format(**result) + work.get("unit", "a second")
        memory = ", ".join(f"{result[key]:,.0f}" for key in ("peak_megabytes", "device_megabytes") if key in result)
        ratio = f"{work['ratio']:.1f}" if result is work.get("ours") and work.get("ratio") else ""
        yield [name, rate, f"{result.get('compile_seconds', 0):.1f}", memory, ratio]
    for key, value in result.items():
        if isinstance(value, dict):
            yield from _rows(name if key == "peers" else f"{name}: {key}", value, work)


def _other_figures(name: str, result: Result) -> Iterator[str]:
    for key, value in result.items():
        if key == "speed_up":
            for figure, compared in value.items():
                interval = "{:.2f} to {:.2f}".format(*compared["interval"])
                yield (
                    f"{name}: {figure}: {compared['factor']:.2f} times as fast "
                    f"(95 % interval {interval}); the other has {compared['other']:.3g}"
                )
        elif isinstance(value, dict):
            yield from _other_figures(name if key == "peers" else f"{name}: {key}", value)
        elif key not in _IN_THE_TABLE and (key, value) != ("backend", "cpu"):
            yield f"{name}: {key}: {f'{value:.3g}' if isinstance(value, float) else value}"
