"""The plant page. Airflow leaves a plugin's routes open to anyone, so every one here asks for a login."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse, Response

from forewarn.commands import feedback, review
from forewarn.commands import promotion as control
from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.reporting.rendering import render

Field = Annotated[str, Form(max_length=500)]
_NO_SCRIPTS = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self'; form-action 'self'; frame-ancestors 'none'"
)
_OFFLINE_SCRIPTS = "default-src 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"
"""Evidently's reports need scripts. They may not connect anywhere, not even to Airflow."""


def build(folder: Path, dag_id: str) -> FastAPI:
    """Whoever may see the plant's DAG may see the page, and whoever may edit the DAG may steer."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET", param_dag_id=dag_id))])
    steering = [Depends(_from_this_page), Depends(requires_access_dag("PUT", param_dag_id=dag_id))]

    def page(template: str, plant: Plant, **values: Any) -> Response:
        html = render(template, config=plant.config, zone=plant.config.zone, **values)
        return HTMLResponse(html, headers={"Content-Security-Policy": _NO_SCRIPTS, "Cache-Control": "no-store"})

    @app.exception_handler(ForewarnError)
    def explain(request: Request, error: ForewarnError) -> Response:
        return PlainTextResponse(str(error), 400, {"X-Content-Type-Options": "nosniff"})

    @app.get("/")
    def machines() -> Response:
        plant = Plant.open(folder)
        return page("plant.html", plant, **review.at_a_glance(plant))

    @app.get("/models/{model}")
    def model(model: str, user: GetUserDep) -> Response:
        plant = Plant.open(folder)
        may_steer = get_auth_manager().is_authorized_dag(method="PUT", details=DagDetails(id=dag_id), user=user)
        mlflow = os.environ.get("FOREWARN_MLFLOW_UI", plant.config.registry)
        return page("model.html", plant, may_steer=may_steer, mlflow=mlflow, **review.in_depth(plant, model))

    @app.post("/models/{model}/promote", dependencies=steering)
    def promote(model: str, user: GetUserDep, version: Field, reason: Field = "") -> Response:
        control.promote(Plant.open(folder), model, version, user.get_name(), reason or "Approved on the plant page.")
        return _back_to(model)

    @app.post("/models/{model}/rollback", dependencies=steering)
    def rollback(model: str, user: GetUserDep, version: Field, reason: Field = "") -> Response:
        control.rollback(
            Plant.open(folder), model, version, user.get_name(), reason or "Rolled back on the plant page."
        )
        return _back_to(model)

    @app.post("/models/{model}/mark", dependencies=steering)
    def mark(
        model: str, user: GetUserDep, start: Annotated[int, Form()], verdict: Annotated[feedback.FeedbackLabel, Form()]
    ) -> Response:
        feedback.mark(Plant.open(folder), model, start, verdict, user.get_name())
        return _back_to(model, "#warnings")

    @app.get("/reports/{name:path}")
    def report(name: str) -> Response:
        reports = Plant.open(folder).reports.resolve()
        path = (reports / name).resolve()
        if not (path.is_relative_to(reports) and path.suffix in (".html", ".png") and path.is_file()):
            raise HTTPException(404)
        policy = _OFFLINE_SCRIPTS if path.is_relative_to(reports / "drift") else _NO_SCRIPTS
        return FileResponse(path, headers={"Content-Security-Policy": policy})

    return app


def _from_this_page(request: Request) -> None:
    """A browser sends Airflow's cookie from any other port of the same host, so the cookie proves nothing."""
    same_origin = urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
    if request.headers.get("sec-fetch-site", "same-origin" if same_origin else "") != "same-origin":
        raise HTTPException(403, "This can only be done from the plant page.")


def _back_to(model: str, anchor: str = "") -> Response:
    return RedirectResponse(f"../{quote(model)}{anchor}", 303)
