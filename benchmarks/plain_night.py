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
from sklearn.metrics import f1_score

from benchmarks import plain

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
    for step in ("init --no-scm", "remote add --default store remote", "add clean.parquet", "push"):
        subprocess.run([sys.executable, "-m", "dvc", *step.split()], check=True)


def check_drift(table):
    Report([DataDriftPreset()]).run(table[-1440:], table[-29 * 1440 : -1440]).save_html("drift.html")


def labelled(table):
    ahead = table.shift(-HORIZON)
    vented, allowed = (ahead["BOV"] > 0).rolling(HORIZON).max(), (ahead["IGV"] >= ahead["BOV"]).rolling(HORIZON).min()
    return table.assign(label=vented * allowed)[:-HORIZON].query("motor_current > 20").dropna()


def retrain(rows):
    train, test = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 + HORIZON :]
    correlation = train.drop(columns=["label", "run_hours"]).corr().abs()
    sensors = correlation.columns[~np.triu(correlation >= 0.95, 1).any(axis=0)].union(["BOV", "IGV"])
    model = plain.ALDNet().fit(train[sensors].to_numpy(), train["label"].to_numpy())
    return model, sensors, f1_score(test["label"], model.predict_mean_variance(test[sensors].to_numpy())[0] > 0.5)


def register(model, f1):
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_metric("f1", f1)
        example = np.zeros((2, model.scaler.n_features_in_), np.float32)
        mlflow.pytorch.log_model(model.net, name="model", input_example=example, registered_model_name="leak")


def night(plant):
    (plant / "plain").mkdir()
    os.chdir(plant / "plain")
    os.environ["DVC_SITE_CACHE_DIR"] = str(plant / "plain/site")
    table = ingest(plant / "exports")
    validate(table)
    snapshot(table)
    check_drift(table)
    model, sensors, f1 = retrain(labelled(table))
    register(model, f1)
    (mail := EmailMessage()).set_content(f"F1 {f1:.3f}")
    Path("mail.eml").write_bytes(mail.as_bytes())
    np.save("unseen.npy", model.predict_mean_variance(pd.read_parquet(plant / "unseen.parquet")[sensors].to_numpy())[0])


if __name__ == "__main__":
    night(Path(sys.argv[1]))
