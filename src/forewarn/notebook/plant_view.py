"""A plant's tables, scores, versions and history, as DataFrames."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from forewarn.commands import review
from forewarn.commands.export import export
from forewarn.commands.score import score, score_machine
from forewarn.plant import Plant
from forewarn.stores import history_of, registry_of
from forewarn.times import parse_time
from forewarn_edge.grid import FAR_FUTURE

_FIRST_COLUMNS = ["version", "candidate", "decision", "status"]


def open_plant(folder: Path | str = ".") -> "PlantView":
    """The plant in a folder. Raises UsageError if its `forewarn.yaml` is missing or wrong."""
    return PlantView(Plant.open(folder).root)


@dataclass(frozen=True)
class PlantView:
    """Reads a plant, and changes neither its data nor its models. Each call sees the plant as it is then."""

    folder: Path

    @property
    def machines(self) -> list[str]:
        """The names of its machines."""
        return list(self._plant.config.machines)

    @property
    def models(self) -> list[str]:
        """The names of its models."""
        return list(self._plant.config.models)

    def table(self, machine: str, snapshot: str | None = None) -> pd.DataFrame:
        """The table of `forewarn export`: `timestamp` in UTC, the sensors, and a `label:MODEL` column for each model.

        `snapshot` is an id from `versions`. By default it is the newest.
        """
        return export(self._plant, machine, snapshot).to_pandas()

    def scores(
        self, model: str, version: int | str = "champion", since: str | date | None = None, explain: bool = False
    ) -> pd.DataFrame:
        """The table of `forewarn score`. Given a machine's name, its forecasters are merged.

        `version` is a number or an alias. `since` is in the plant's zone, unless it has its own. With `explain`, the
        first row of each warning names the sensors behind it.
        """
        plant = self._plant
        first = -FAR_FUTURE if since is None else parse_time(str(since), plant.config.zone)
        if model in plant.config.machines:
            return score_machine(plant, model, str(version), first).to_pandas()
        return score(plant, model, str(version), first, explain).to_pandas()

    def versions(self, model: str) -> pd.DataFrame:
        """A row for each registered version, oldest first: the gate's decision, its metrics, and its lineage."""
        plant = self._plant
        is_registered = history_of(plant, plant.config.model(model).name).highest_version
        described = registry_of(plant).describe(model) if is_registered else []
        table = pd.DataFrame([dict(sorted(each.pop("metrics").items())) | each for each in described])
        return table.reindex(columns=list(dict.fromkeys([*_FIRST_COLUMNS, *table]))).set_index("version")

    def history(self, model: str | None = None) -> pd.DataFrame:
        """Who decided what, when and why, for one model or for all. It is the table of `forewarn history`."""
        rows = [
            (entry.time, entry.model, entry.actor, entry.outcome, entry.champion, entry.gate_result.reason)
            for entry in review.entries(self._plant, model)
        ]
        table = pd.DataFrame(rows, columns=["time", "model", "by", "decision", "champion", "reason"])
        return table.astype({"time": "datetime64[ns, UTC]", "champion": "Int64"})

    @property
    def _plant(self) -> Plant:
        return Plant.open(self.folder)
