"""The validate step: read and check each archived file that today's config has not seen, and rebuild its days."""

from forewarn.data.clean_table import CleanTable
from forewarn.data.store.dvc_repository import newest_snapshot
from forewarn.errors import ForewarnError
from forewarn.pipeline.file_problems import FileProblems
from forewarn.pipeline.row_changes import report_row_changes
from forewarn.plant import Plant
from forewarn.reporting.state import ReportState
from forewarn.results import RunState, ValidationResult
from forewarn.stores import archive_of, clean_folder


def run(plant: Plant, night: RunState, name: str) -> RunState:
    """Bring one machine's clean table up to date, and say what has happened to it since the last report."""
    reported = ReportState.of(plant)
    reported_serial = reported.machine(name).serial
    with plant.lock(f"machine {name}"), plant.using_clean_data():
        table = CleanTable(plant, name, archive_of(plant, name))
        if not any(file.has_readings for file in table.inputs):
            raise ForewarnError(f"No file matches {' or '.join(source.url for source in table.machine.source)}.")
        index, slices = table.update(clean_folder(plant, name))
        files = FileProblems(table, slices, reported_serial)
        result = ValidationResult(
            rows=index.rows,
            newest=index.last_time,
            serial=table.ledger.serial,
            files=sum(file.has_readings for file, _ in files.newly_read),
            bad_readings=sum(validation.bad_readings for _, validation in files.newly_read),
            changes=list(files.shortened()),
            notes=files.notes(),
        )
        problems = files.problems()
        if earlier := reported.snapshot or newest_snapshot(plant.repository):
            serious, harmless = report_row_changes(files, index, earlier)
            problems += serious
            result.changes += harmless
        return RunState(validated={name: result}, problems=problems)
