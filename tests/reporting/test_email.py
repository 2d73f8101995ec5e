"""The mail of a large plant."""

from datetime import UTC
from pathlib import Path

import pytest

from forewarn.drift.results import Drift, Finding
from forewarn.evaluation.decision import GateResult
from forewarn.reporting.email import compose
from forewarn.reporting.nightly_report import MachineReport, ModelReport, NightlyReport
from forewarn.reporting.open_items import update_items
from forewarn.results import Problem
from plants import text_of


def large_report(count, troubled, sensors):
    names = [f"<script>{number}" for number in range(sensors)]
    findings = [Finding(sensor=name, symptom="dead", sentence=f"`{name}` gave no reading.", found=0) for name in names]
    result = GateResult(decision="kept", reason="A long reason, für alle. " * 12)
    machines = [
        MachineReport(
            f"machine-{number:03}",
            "ok",
            Drift(verdict="sensor_fault", findings=findings) if number >= count - troubled else Drift(verdict="stable"),
            models=[ModelReport(f"model-{code}", result, 1, 2, result) for code in range(5)],
        )
        for number in range(count)
    ]
    problems = [
        Problem(
            step="drift",
            machine=machine.name,
            kind="sensor_fault",
            subject=each.sensor,
            message=each.sentence,
            advice="Go. " * 40,
        )
        for machine in machines
        for each in machine.drift.findings
    ]
    items = update_items([], problems, bool, 0, "").open
    charts = {item.id: b"png" for item in items}
    return NightlyReport("Works", "2026-03-01", UTC, "x/index.html", Path("/reports"), machines, items, charts=charts)


@pytest.mark.parametrize(("troubled", "sensors"), [(0, 0), (3, 30), (200, 5)])
def test_a_night_on_200_machines_fits_in_one_harmless_mail(troubled, sensors):
    nightly = large_report(200, troubled, sensors)
    mail = compose(nightly, "a@example.com", [])
    page = text_of(mail, "html")
    assert len(mail.get_body(("html",)).as_bytes()) < 100_000
    assert "<script" not in page and 'src="http' not in page
    assert all(machine.name in page for machine in nightly.machines)
    assert page.count('src="cid:') == sum(part.get_content_type() == "image/png" for part in mail.walk())
    for machine in nightly.machines[200 - troubled :][:3]:
        assert f"<b>{machine.name}: sensor fault</b>" in page
