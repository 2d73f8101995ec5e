"""What a task writes to its log. A green task must not be silent about what it found wrong."""

from forewarn.results import RunState


def log_lines(result: RunState) -> list[str]:
    """What a task logs of its result: what its step found wrong or, for the last task, every open item."""
    lines = [f"Problem: {problem.machine or 'The plant'}: {problem}" for problem in result.problems]
    for machine, drift in result.drifts.items():
        lines += [f"Problem: {machine}: {finding.sentence}" for finding in drift.findings]
    for model, gate_result in result.gate_results.items():
        lines += [f"Problem: {model}: {alert}" for alert in gate_result.alerts]
    if result.summary:
        lines += [f"Open item: {item}" for item in result.summary.open] or ["No item is open."]
    return [" ".join(line.split()) for line in lines]  # a file's text must not start a log line of its own
