"""Evidently's verdict on each sensor's distribution, at the machine's own thresholds."""

from collections.abc import Mapping

from forewarn_edge.grid import Floats


def drifted_sensors(
    reference: Mapping[str, Floats], current: Mapping[str, Floats], thresholds: Mapping[str, float]
) -> tuple[list[str], str]:
    """The sensors past their thresholds, and the full report as HTML."""
    import pandas as pd
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    # Evidently puts names into a script and into Markdown as they are.
    shown = {name: name.translate(_HARMLESS) for name in thresholds}
    definition = DataDefinition(numerical_columns=list(shown.values()))
    before, now = (
        Dataset.from_pandas(pd.DataFrame(each).rename(columns=shown), definition) for each in (reference, current)
    )
    metrics = [
        ValueDrift(column=shown[name], method="wasserstein", threshold=limit) for name, limit in thresholds.items()
    ]
    result = Report(metrics).run(now, before)
    distances = [metric["value"] for metric in result.dict()["metrics"]]
    drifted = [name for (name, limit), distance in zip(thresholds.items(), distances, strict=True) if distance >= limit]
    return drifted, result.get_html_str(as_iframe=False)


_HARMLESS = str.maketrans("<>&[]", "‹›＆［］")  # noqa: RUF001
