"""`forewarn survey`: which of a machine's alarm codes can be foreseen, and how far ahead. Nothing is registered."""

from collections.abc import Callable
from dataclasses import dataclass

from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.forecasting.survey.ranking import CodeFinding, rank_codes
from forewarn.detectors.forecasting.survey.settings import suggested_config, survey_model
from forewarn.errors import ForewarnError
from forewarn.plant import Plant


@dataclass(frozen=True)
class Survey:
    """The result of a survey."""

    machine: str
    codes: list[CodeFinding]
    """The best first."""
    config: str
    """YAML for the codes that can be foreseen, to paste under the machine."""


def survey(
    plant: Plant, machine: str, snapshot: Snapshot, column: str | None, on_trial: Callable[[str], None]
) -> Survey:
    """Try every alarm code of a machine. `column` holds the codes, if the config does not say where they are."""
    model, data = survey_model(plant.config, machine, snapshot, column)
    if not (findings := rank_codes(model, data, on_trial)):
        raise ForewarnError(f"{machine} has no alarm codes to survey.")
    return Survey(machine, findings, suggested_config(model, findings))
