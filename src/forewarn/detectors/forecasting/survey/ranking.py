"""Trying all of a machine's alarm codes at a few horizons, and ranking them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import stats

from forewarn.data.machine_data import MachineData
from forewarn.detectors.forecasting.config import MAX_HORIZON, ForecastSpec
from forewarn.detectors.forecasting.labelling import code_counts, label_rows
from forewarn.detectors.forecasting.survey.trial import Background, Trial, TrialResult
from forewarn.errors import ForewarnError
from forewarn.evaluation.skill import USEFUL_SHARE
from forewarn.features.selection import select_sensors, silent_sensors
from forewarn.times import SECOND

Verdict = Literal["foreseeable", "weak", "no_skill", "not_tried", "too_few_events"]
HORIZON_FACTORS = (1, 6, 36)
"""The horizons that are tried, as multiples of the detector's."""
FALSE_DISCOVERY = 0.01
"""The chance that any code at all passes by luck, however many are tried."""
SURE_SHARE = 0.2
"""The best of many tries look better than they are. So a code must clearly beat this share of events caught."""
MAX_CODES = 60
"""Only the commonest are tried."""
MIN_SCREENED_SHARE, MAX_FAILED_TRIALS = 0.25, 4
"""Codes get a full trial in the order of a quick screening, down to this share or until so many have failed."""


@dataclass(frozen=True)
class CodeFinding:
    """What the survey found for one code, at its best horizon."""

    code: str
    verdict: Verdict
    events: int
    horizon_steps: int | None = None
    caught_share: float | None = None
    false_per_day: float | None = None
    lead_seconds: float | None = None
    p_value: float | None = None
    """Of doing as well by chance, allowing for all the codes and horizons that were tried."""


def rank_codes(model: ForecastSpec, data: MachineData, on_trial: Callable[[str], None]) -> list[CodeFinding]:
    """A finding for every code that the model's detector can see, best first. The model's own codes do not matter."""
    findings = {}
    for code, count in code_counts(model, data).most_common():
        is_common = count >= model.detector.min_events
        events = len(label_rows(replace(model, codes=(code,)), data).events) if is_common else count
        findings[code] = CodeFinding(
            code, "not_tried" if events >= model.detector.min_events else "too_few_events", events
        )
    codes = [code for code, finding in findings.items() if finding.verdict == "not_tried"][:MAX_CODES]
    if not codes:
        return list(findings.values())
    findings |= {code: replace(findings[code], verdict="no_skill") for code in codes}
    horizons = [model.horizon * factor for factor in HORIZON_FACTORS if model.horizon * factor <= MAX_HORIZON]
    sensors, tries = _sensors(model, data), len(codes) * len(horizons)
    for horizon in horizons:
        if not (open_codes := [code for code in codes if _may_improve(findings[code], model)]):
            break
        detector = model.detector.model_copy(update={"horizon": horizon})
        models = {code: replace(model, detector=detector, codes=(code,)) for code in open_codes}
        background = Background.sample(data.rows, data.running, sensors, horizon)
        failed = 0
        for code in _screen(models, data, background, on_trial):
            on_trial(f"code {code}, {horizon} steps ahead")
            if result := Trial(label_rows(models[code], data), background, detector.budget).run():
                finding = _finding(findings[code], models[code], result, tries)
                failed += finding.verdict != "foreseeable"
                findings[code] = _better(findings[code], finding)
            if failed == MAX_FAILED_TRIALS:
                break
    return sorted(findings.values(), key=_rank)


def _sensors(model: ForecastSpec, data: MachineData) -> list[str]:
    if not data.running.any():
        raise ForewarnError(f"{data.name} has never run. Check its `running_when`.")
    silent = dict.fromkeys(silent_sensors(data.rows, data.running), "has stopped reporting")
    kept = select_sensors(
        data.rows, np.flatnonzero(data.running), model.detector.correlation.threshold, (), silent
    ).kept
    if not kept:
        raise ForewarnError(f"Every sensor of {data.name} is empty, constant or a counter.")
    return kept


def _may_improve(finding: CodeFinding, model: ForecastSpec) -> bool:
    """A code whose signs begin well inside one horizon will not be seen any earlier with a longer one."""
    if finding.verdict != "foreseeable":
        return True
    assert finding.lead_seconds is not None and finding.horizon_steps is not None
    return finding.lead_seconds * SECOND >= 0.9 * finding.horizon_steps * model.machine.step


def _screen(
    models: Mapping[str, ForecastSpec], data: MachineData, background: Background, on_trial: Callable[[str], None]
) -> list[str]:
    """The codes that deserve a full trial, the most promising first."""
    on_trial(f"screening {len(models)} codes")
    shares = {}
    for code, model in models.items():
        labelled = label_rows(model, data)
        if len(labelled.events) >= model.detector.min_events:  # a longer horizon merges more repeats
            shares[code] = Trial(labelled, background, model.detector.budget).screen()
    return sorted((code for code in shares if shares[code] >= MIN_SCREENED_SHARE), key=lambda code: -shares[code])


def _finding(earlier: CodeFinding, model: ForecastSpec, result: TrialResult, tries: int) -> CodeFinding:
    share, p_value = result.caught / result.events, min(1.0, tries * result.p_value)
    verdict: Verdict = "no_skill"
    if p_value <= FALSE_DISCOVERY:
        is_sure = stats.binom.sf(result.caught - 1, result.events, SURE_SHARE) < 0.05
        verdict = "foreseeable" if share >= USEFUL_SHARE and is_sure else "weak"
    lead_seconds = result.lead_steps * model.machine.step / SECOND
    return CodeFinding(
        earlier.code, verdict, earlier.events, model.horizon, share, result.false_per_day, lead_seconds, p_value
    )


def _better(shorter: CodeFinding, longer: CodeFinding) -> CodeFinding:
    """Of two horizons that both work, the longer wins if it warns clearly earlier of nearly as many events."""
    if not shorter.verdict == longer.verdict == "foreseeable":
        return min(shorter, longer, key=_rank)
    is_earlier = (longer.lead_seconds or 0) >= 1.5 * (shorter.lead_seconds or 0)
    return longer if is_earlier and (longer.caught_share or 0) >= 0.9 * (shorter.caught_share or 0) else shorter


def _rank(finding: CodeFinding) -> tuple[int, bool, float, float, int]:
    verdicts = ["foreseeable", "weak", "no_skill", "not_tried", "too_few_events"]
    share, lead = finding.caught_share or 0, finding.lead_seconds or 0
    return verdicts.index(finding.verdict), finding.caught_share is None, -round(share, 2), -lead, -finding.events
