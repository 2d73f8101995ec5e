"""A forecaster's scores beside the real events, judged as the gate judges them."""

import numpy as np

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import ForecastSpec
from forewarn.detectors.forecasting.labelling import label_rows
from forewarn.evaluation.events import FALSE_AFTER, count_events, far_from_events
from forewarn.evaluation.evidence import Event, Evidence
from forewarn.labels.dataset import LabelledData
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import Ints, step_of


def forecast_evidence(model: ForecastSpec, bundle: ForecastBundle, data: MachineData, since: int) -> Evidence:
    """Scores begin a horizon before `since`, so that an event right after it can still be caught."""
    every, first_step = data.rows.every, step_of(since, data.rows.every)
    part = slice(data.rows.position(first_step - model.horizon), None)
    labelled, scores = label_rows(model, data)[part], bundle.score(data.rows, part)
    missed = set(labelled.events[~count_events(labelled, scores.warning).caught].tolist())
    name = f"code {' or '.join(model.codes)}" if model.codes else "a blow-off"
    return Evidence(
        times=labelled.rows.steps * every,
        score=scores.probability,
        warning=scores.warning,
        score_name="probability",
        threshold=bundle.metadata.threshold,
        events=[
            Event(onset * every, end * every, name, onset in missed)
            for onset, end in zip(labelled.onsets.tolist(), _ends(labelled).tolist(), strict=True)
            if end >= first_step
        ],
        follow_up=FALSE_AFTER * model.horizon * every,
        false_if_warned=far_from_events(labelled),
        learned_until=bundle.metadata.learned_until_ns,
        lasts_through_stops=False,
    )


def _ends(labelled: LabelledData) -> Ints:
    """The last step of each event."""
    ends, on = labelled.onsets.copy(), labelled.rows.steps[labelled.event_on]
    event = labelled.onsets.searchsorted(on, "right") - 1
    np.maximum.at(ends, event[event >= 0], on[event >= 0])
    return ends
