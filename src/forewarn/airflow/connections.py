"""Credentials from Airflow's connections, handed to the libraries through the task's environment."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from forewarn.config import Config

VARIABLES = {
    "s3": {
        "login": "AWS_ACCESS_KEY_ID",
        "password": "AWS_SECRET_ACCESS_KEY",
        "endpoint_url": "AWS_ENDPOINT_URL",
        "region_name": "AWS_DEFAULT_REGION",
    },
    "gs": {"key_path": "GOOGLE_APPLICATION_CREDENTIALS"},
    "az": {"login": "AZURE_STORAGE_ACCOUNT_NAME", "password": "AZURE_STORAGE_ACCOUNT_KEY"},
    "mlflow": {"login": "MLFLOW_TRACKING_USERNAME", "password": "MLFLOW_TRACKING_PASSWORD"},
    "smtp": {"password": "FOREWARN_SMTP_PASSWORD"},
    "database": {"password": "FOREWARN_DATABASE_PASSWORD"},
    "mqtt": {"password": "FOREWARN_MQTT_PASSWORD"},
}
"""For the connection `forewarn_NAME`, where each of its fields and extras goes."""


def export_credentials(config: Config) -> None:
    """Copy the connections of the config's services into the environment. Without one, the environment stands."""
    for service in _services(config) & VARIABLES.keys():
        _export(f"forewarn_{service}", VARIABLES[service])


def export_webhook_urls(config: Config) -> None:
    """Copy each webhook's URL, the password of the connection `forewarn_webhook_NAME`, into the environment."""
    for webhook in config.webhooks:
        _export(f"forewarn_webhook_{webhook.name}", {"password": webhook.variable})


def _export(connection_id: str, variables: dict[str, str]) -> None:
    with suppress(AirflowNotFoundException):
        connection = Connection.get(connection_id)
        fields = {**connection.extra_dejson, "login": connection.login, "password": connection.password}
        os.environ.update({name: str(fields[key]) for key, name in variables.items() if fields.get(key)})


def _services(config: Config) -> set[str]:
    sources = [files.url for machine in config.machines.values() for files in machine.files]
    stores = {urlsplit(url).scheme for url in [*sources, config.remote or "", config.releases] if "://" in url}
    servers = {"mlflow": config.registry, "smtp": config.email.smtp, "mqtt": config.broker}
    if any(files.is_database for machine in config.machines.values() for files in machine.files):
        stores.add("database")
    return stores | {name for name, url in servers.items() if url}
