"""Airflow's REST API, as its admin."""

import requests

from plants import wait_for

NIGHTLY = "dags/forewarn_nightly"


class Airflow:
    def __init__(self, url, password):
        token = requests.post(f"{url}/auth/token", json={"username": "admin", "password": password}).json()
        self.url, self.headers = url, {"Authorization": f"Bearer {token['access_token']}"}

    def call(self, path, method="GET", **options):
        answer = requests.request(method, f"{self.url}/api/v2/{path}", headers=self.headers, **options)
        answer.raise_for_status()
        return answer.json()

    def trigger(self):
        """Start a night, as soon as its DAG has been parsed."""
        wait_for(lambda: self.call(f"{NIGHTLY}/dagRuns", "POST", json={"logical_date": None}), seconds=300, pause=2)

    def ended_runs(self, dag=NIGHTLY):
        return [run for run in self.call(f"{dag}/dagRuns")["dag_runs"] if run["end_date"]]

    def tasks(self):
        found = []
        while page := self.call(f"{NIGHTLY}/dagRuns/~/taskInstances?offset={len(found)}&order_by=id")["task_instances"]:
            found += page
        return found
