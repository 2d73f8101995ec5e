"""`python -m benchmarks [NAME ...]` prints a Markdown table, and exits with 1 if a target is missed."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.measure import NoData, hardware

SUPPORT = ("measure", "plain", "real")
NAMES = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem not in SUPPORT)

missed = False
print(f"{hardware()}\n\n| what | Forewarn | compared with | result | target |\n| --- | --- | --- | --- | --- |")
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"There is no benchmark `{name}`. Known: {', '.join(NAMES)}.")
    try:
        for result in import_module(f"benchmarks.{name}").run():
            print(result, flush=True)
            missed |= not result.met
    except NoData as reason:
        print(f"| {name} | skipped: {reason} | | | |")
sys.exit(missed)
