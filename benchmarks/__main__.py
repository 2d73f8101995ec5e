"""`python -m benchmarks [NAME ...]` rewrites their rows in the docs, and exits with 1 if a target is missed."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import table

names = sys.argv[1:] or table.NAMES
if unknown := set(names) - set(table.NAMES):
    sys.exit(f"There is no benchmark `{unknown.pop()}`. Known: {', '.join(table.NAMES)}.")
met = True
for name in names:
    with ProcessPoolExecutor(1, get_context("spawn")) as own_process:
        method, results = own_process.submit(table.measure, name).result()
    if results:
        table.record(name, method, results)
    met &= all(result.met for result in results)
sys.exit(not met)
