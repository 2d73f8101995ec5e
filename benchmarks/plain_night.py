"""`python -m benchmarks.plain_night PLANT`: one compressor's night as a script, with every library at its defaults."""

import os
import subprocess
import sys
from email.message import EmailMessage
from pathlib import Path

import great_expectations as gx
import mlflow
import numpy as np
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset
from lightgbm import LGBMClassifier
from sklearn.metrics import f1_score

from benchmarks.rolling import rolling_features

HORIZON = 5


def ingest(folder):
    table = pd.concat(pd.read_csv(path, parse_dates=["timestamp"]) for path in sorted(folder.glob("*.csv")))
    return table.set_index("timestamp").resample("1min").last()


def validate(table):
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("files").add_dataframe_asset("readings")
    expectations = [gx.expectations.ExpectColumnToExist(column=name) for name in ("BOV", "IGV", "motor_current")]
    expectations += [
        gx.expectations.ExpectColumnValuesToBeBetween(column=name, min_value=0, max_value=100)
        for name in ("BOV", "IGV")
    ]
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    assert batch.validate(gx.ExpectationSuite("readings", expectations)).success


def snapshot(table):
    table.to_parquet("clean.parquet")
    setup = [] if Path(".dvc").exists() else ["init --no-scm", "remote add --default store remote"]
    for step in (*setup, "add clean.parquet", "push"):
        subprocess.run([sys.executable, "-m", "dvc", *step.split()], check=True)


def check_drift(table):
    Report([DataDriftPreset()]).run(table[-1440:], table[-29 * 1440 : -1440]).save_html("drift.html")


def labels(table):
    """Of the rows in which the machine runs."""
    ahead = table.shift(-HORIZON)
    vented, allowed = (ahead["BOV"] > 0).rolling(HORIZON).max(), (ahead["IGV"] >= ahead["BOV"]).rolling(HORIZON).min()
    return (vented * allowed).where(table["motor_current"] > 20)[:-HORIZON].to_numpy()


def retrain(table):
    y, cut = labels(table), len(table) * 4 // 5
    correlation = table[:cut].drop(columns="run_hours").corr().abs()
    sensors = correlation.columns[~np.triu(correlation >= 0.95, 1).any(axis=0)].union(["BOV", "IGV"])
    X, known = rolling_features(table[sensors]), np.flatnonzero(~np.isnan(y))
    train, test = known[known < cut], known[known >= cut + HORIZON]
    model = LGBMClassifier().fit(X[train], y[train])
    return model, sensors, f1_score(y[test], model.predict(X[test]))


def register(model, f1):
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_metric("f1", f1)
        mlflow.lightgbm.log_model(model, name="model", registered_model_name="leak", pip_requirements=["lightgbm"])


def night(plant):
    (plant / "plain").mkdir(exist_ok=True)
    os.chdir(plant / "plain")
    os.environ["DVC_SITE_CACHE_DIR"] = str(plant / "plain/site")
    table = ingest(plant / "exports")
    validate(table)
    snapshot(table)
    check_drift(table)
    model, sensors, f1 = retrain(table)
    register(model, f1)
    (mail := EmailMessage()).set_content(f"F1 {f1:.3f}")
    Path("mail.eml").write_bytes(mail.as_bytes())
    model.booster_.save_model("model.txt")
    Path("sensors.txt").write_text("\n".join(sensors))


if __name__ == "__main__":
    night(Path(sys.argv[1]))
