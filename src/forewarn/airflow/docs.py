"""What Airflow shows about the DAG and each of its tasks, in Markdown."""

DAG_DOC = """\
### Forewarn's night

It takes in each machine's new files, retrains the models, releases the better ones to the devices, and sends one email.

- **What needs a person** is in the email, on the plant page (**Forewarn** in the menu), and in the log of `email`.
- **A failed task stops no other machine or model.** The email still goes out, and the run is then marked as failed.
- **It is safe to run again.** Press **Trigger**; work that is done is not repeated. `until` hides the later rows.
- **The schedule, machines and models** are in the plant's `forewarn.yaml`. Edits show here within a minute.
- **Other DAGs can wait for** the assets `{snapshot}` and `{release}`.
"""
INTAKE_DOC = "Each machine is ingested and validated by itself, so a slow source holds up no other machine."
TASK_DOCS = {
    "ingest": (
        "Copies one machine's new and changed files, or its database's new rows, into the archive.\n\n"
        "If it fails, check the source's `url` and its credentials. The night goes on with the earlier files."
    ),
    "validate": (
        "Reads and checks one machine's new files, and rebuilds the days of its clean table that they touch.\n\n"
        "A file that cannot be used is set aside, and the log says why. That does not fail the task."
    ),
    "registry": (
        "Checks that MLflow answers and holds every champion. A lost champion is registered again from the releases."
        "\n\nIf it fails, nothing is trained tonight, and devices keep their models."
    ),
    "snapshot": (
        "Versions the clean tables of all machines with DVC. Drift and training read only this snapshot.\n\n"
        "If it fails, check the disk, or the config's `remote`."
    ),
    "drift": (
        "Compares one machine's last day with earlier days, to find faulty sensors and changes in the machine.\n\n"
        "While a sensor looks faulty, the gate holds the machine's promotions."
    ),
    "retrain": (
        "Trains each candidate of one model, registers them in MLflow, and compares the best with the champion.\n\n"
        "A model with no new data or settings is not trained. If it fails, the champion stays."
    ),
    "gate": (
        "Records the decision on each model in the history. A better challenger is promoted, unless a sensor is "
        "faulty, promotion is manual, or a person has rolled the model back."
    ),
    "release": (
        "Signs and publishes the champions for the devices, and copies the aliases and decisions to MLflow.\n\n"
        "If it fails, devices keep the last release. Check the config's `releases`."
    ),
    "prune": "Deletes the reports and versions that are older than `keep`. What was once released stays.",
    "email": (
        "Writes the report, sends the email and the webhooks, and logs every open item. It runs whatever has failed."
        "\n\nIt fails if a message does not get through or if an earlier task failed, so that the run shows as failed."
    ),
}
