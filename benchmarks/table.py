"""The table in the docs. Each benchmark is a module whose docstring is its method, and whose `run` yields its rows."""

import re
from importlib import import_module
from pathlib import Path

from benchmarks.measure import NoData, hardware
from forewarn.telemetry import disable_telemetry

NAMES = [
    "nights",
    "cnc",
    "demo",
    "fleet",
    "growth",
    "history",
    "limits",
    "pages",
    "aldnet",
    "trees",
    "lstm",
    "cycles",
    "anomaly",
    "anomaly_nights",
    "edge",
    "alarms",
    "gate",
    "drift",
]
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
HEADER = ["what", "Forewarn", "compared with", "ratio", "peak MB", "target"]


def measure(name):
    disable_telemetry()
    module, results = import_module(f"benchmarks.{name}"), []
    try:
        for result in module.run():
            print(_line(result.cells), end="", flush=True)
            results.append(result)
    except NoData as reason:
        print(f"{name} is skipped, and keeps its rows: {reason}.")
        results = []
    return " ".join(module.__doc__.split()), results


def record(name, method, results):
    before, _, table = PAGE.read_text().partition(_line(HEADER))
    sections = {match[1]: match[0] for match in re.finditer(r"\| \*\*(\w+)\.\*\*.*\n(?:\| [^*].*\n)*", table)}
    sections[name] = _line([f"**{name}.** *{method}*", *[""] * 5]) + "".join(_line(each.cells) for each in results)
    before = re.sub(r"(?m)^Hardware: .*$", f"Hardware: {hardware()}.", before)
    PAGE.write_text(before + _line(HEADER) + _line(["---"] * 6) + "".join(sections.get(each, "") for each in NAMES))


def _line(cells):
    return f"| {' | '.join(cells)} |\n"
