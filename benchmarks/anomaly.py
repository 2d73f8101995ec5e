"""`kind: anomaly` at its defaults on real data. The method was settled on SKAB's even-numbered files, GECCO's first
half, and the first month of nitrogen and eight of cnc. GECCO's second half is not a clean test: the rules for a
lasting shift and for wandering sensors were changed after looking at it. SKAB is fitted on each file's first 400 rows.
A peer warns above the 99.9th percentile of its training scores. Warnings less than an hour apart count as one. Nothing
is retrained."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.measure import Result, at_least, at_most
from benchmarks.real import data, ingested, rows_of
from forewarn.config import Config
from forewarn.data.machine_data import MachineData, load_machine_data
from forewarn.data.readings import LABEL_RECORDS, MAINTENANCE
from forewarn.detectors.anomaly.trainer import AnomalyTrainer
from forewarn.stores import open_snapshot
from forewarn.times import DAY
from forewarn_edge.anomaly.warning_policy import stretches


def run():
    yield from skab()
    yield from gecco()
    yield from later_months("nitrogen", "2023-08-29")
    yield from later_months("cnc", "2018-09-01")


def trainer_of(rows, records=None, detectors=None, **keys):
    """A night's trainer without any files."""
    detectors = {**(detectors or {}), "health": {"kind": "anomaly"}}
    machine = {"source": {"url": "*"}, "every": f"{rows.every / 1e9}s", "detectors": detectors, **keys}
    model = Config(machines={"m": machine}).model("m.health")
    return AnomalyTrainer(model, MachineData("m", model.machine, rows, records or LABEL_RECORDS.empty_table()))


def hotelling(X):
    return EmpiricalCovariance().fit(X).mahalanobis


def pca(X):
    """T² in the components that explain 85% and Q outside them, each over its own limit."""
    fitted = PCA(0.85).fit(X)

    def statistics(rows):
        inside = fitted.transform(rows)
        outside = rows - fitted.inverse_transform(inside)
        return np.array([(inside**2 / fitted.explained_variance_).sum(axis=1), (outside**2).sum(axis=1)]).T

    limits = np.quantile(statistics(X), 0.999, axis=0) + 1e-9
    return lambda rows: (statistics(rows) / limits).max(axis=1)


def isolation_forest(X):
    fitted = IsolationForest(random_state=0).fit(X)
    return lambda rows: -fitted.score_samples(rows)


PEERS = {"T²": hotelling, "PCA": pca, "isolation forest": isolation_forest}


def peer_scores(fit, trainer, rows, first):
    X = rows.matrix(trainer.sensors[0]).astype(float)
    learned = X[:first][trainer.normal.mask]
    mean, scale = np.nanmean(learned, axis=0), np.nanstd(learned, axis=0)
    learned, later = (np.nan_to_num((part - mean) / np.where(scale > 0, scale, 1)) for part in (learned, X[first:]))
    score = fit(learned := learned[:: 1 + len(learned) // 200_000])
    return (scores := score(later)), scores > np.quantile(score(learned), 0.999)


def all_scores(make_trainer, rows, first):
    """By method, the scores and warnings of the rows from `first` on."""
    trainer = make_trainer(rows[:first])
    challenger = trainer.best(trainer.train_all())
    assert (result := trainer.evaluate_gate(challenger, None)).decision == "promoted", result.reason
    ours = challenger.bundle.score(rows, first)
    peers = {name: peer_scores(fit, trainer, rows, first) for name, fit in PEERS.items()}
    return {"ours": (ours.score, ours.warning), **peers}


def beside(figures, digits=3):
    return ", ".join(f"{name}: {figures[name]:.{digits}f}" for name in PEERS)


def skab():
    files = []
    for path in sorted(data("skab").glob("[ov]*/*.csv")):
        table = pd.read_csv(path, sep=";", parse_dates=["datetime"]).rename(columns={"datetime": "timestamp"})
        scores = all_scores(trainer_of, rows_of(table.iloc[:, :-2], 10**9), 400)
        columns = {name: warning for name, (_, warning) in scores.items()}
        files.append(pd.DataFrame({"odd": int(path.stem) % 2, "true": table["anomaly"][400:] > 0, **columns}))
    both = pd.concat(files)
    for name, part in {"all 34 files": both, "the odd-numbered files alone": both[both["odd"] == 1]}.items():
        f1 = {method: f1_score(part["true"], part[method]) for method in ["ours", *PEERS]}
        flagged = 100 * part[~part["true"]].mean()
        yield at_least(f"SKAB, {name}: F1", f1["ours"], 0.78, beside(f1))
        yield at_most("percent of normal rows flagged there", flagged["ours"], 13.6, beside(flagged, 1), digits=1)


def gecco():
    train, test = (pd.read_csv(data("gecco") / f"{half}.csv.gz", parse_dates=[0]) for half in ("train", "test"))
    table = pd.concat([train, test]).drop_duplicates("timestamp")
    rows, is_event = rows_of(table.iloc[:, :-1]), table["EVENT"].to_numpy() > 0
    first = int((table["timestamp"] < test["timestamp"].iloc[0]).sum())
    logged = [
        {"time": rows.steps[start] * rows.every, "end": rows.steps[after - 1] * rows.every}
        for start, after in stretches(is_event[:first])
    ]
    records = pa.Table.from_pylist([each | {"column": MAINTENANCE, "value": "fault"} for each in logged], LABEL_RECORDS)
    scores, is_event = all_scores(partial(trainer_of, records=records), rows, first), is_event[first:]
    precision = {name: average_precision_score(is_event, score) for name, (score, _) in scores.items()}
    yield at_least("GECCO's second half: AP", precision["ours"], 0.62, beside(precision))
    events = stretches(is_event)
    caught = {name: sum(warning[slice(*each)].any() for each in events) for name, (_, warning) in scores.items()}
    yield Result(f"events caught there, of {len(events)}", str(caught["ours"]), beside(caught, 0))
    rates = {name: warnings_a_week(rows[first:], warning, is_event) for name, (_, warning) in scores.items()}
    yield at_most("warnings a week outside events there", rates["ours"], 2, beside(rates, 1))


def later_months(name, since):
    plant = ingested(name)
    machine = plant.config.machine(name)
    whole = load_machine_data(open_snapshot(plant), name, machine)
    rows, alarm = (
        whole.rows,
        {"alarm": machine.detectors["alarm"].model_dump(include={"kind", "column"}) | {"codes": [1]}},
    )
    make_trainer, first = (
        partial(trainer_of, records=whole.label_records, detectors=alarm),
        rows.position(pd.Timestamp(since).value // rows.every),
    )
    scores, in_alarm = all_scores(make_trainer, rows, first), make_trainer(rows).normal.events.abnormal[first:]
    rates = {name: warnings_a_week(rows[first:], warning, in_alarm) for name, (_, warning) in scores.items()}
    yield at_most(f"{name} from {since}: warnings a week outside alarms", rates["ours"], 2, beside(rates, 1))
    times = {name: 100 * warning[~in_alarm].mean() for name, (_, warning) in scores.items()}
    yield Result("percent of the time in warning there", f"{times['ours']:.1f}", beside(times, 1))
    trainer = make_trainer(rows[:first])
    trial = trainer.best(trainer.train_all()).trial
    yield Result("planted faults that its gate found", f"{trial.found} of {trial.tried}")


def warnings_a_week(rows, warning, is_excused):
    times = rows.steps[warning] * rows.every
    number = np.cumsum(np.diff(times, prepend=-DAY) > DAY // 24)
    weeks = (rows.steps[-1] - rows.steps[0]) * rows.every / DAY / 7
    return len(set(number) - set(number[is_excused[warning]])) / weeks
