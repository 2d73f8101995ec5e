"""The plant page. Airflow leaves a plugin's routes open to anyone, so every one here asks for a login."""

import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.dag import DagModel
from fastapi import Depends, FastAPI, Form, HTTPException, Query, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from forewarn.airflow.page_scripts import script_response
from forewarn.commands import evidence_pages, feedback, page_contexts, promotion, scores_page, sensor_page, status
from forewarn.commands.page_contexts import open_plant
from forewarn.errors import ForewarnError
from forewarn.pipeline.runner import describe
from forewarn.plant import Plant
from forewarn.reporting.rendering import render
from forewarn_edge.grid import FAR_FUTURE

Field = Annotated[str, Form(max_length=500)]
Start = Annotated[str, Query(alias="from")]
End = Annotated[str, Query(alias="to")]
Time = Annotated[int, Query(ge=-FAR_FUTURE, le=FAR_FUTURE)]
_NO_SCRIPTS = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; form-action 'self'; frame-ancestors 'none'"
)
_OWN_SCRIPTS = f"{_NO_SCRIPTS}; script-src 'self'"
_OFFLINE_SCRIPTS = "default-src 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"
"""Evidently's reports need scripts. They may not connect anywhere, not even to Airflow."""
_DRIFT_PAGE = re.compile(r"[\d-]{10}-[0-9a-f]{8}\.html")


def build(folder: Path, dag_id: str) -> FastAPI:
    """The page's web app. Whoever may see the plant's DAG may read it, and whoever may edit the DAG may act on it."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET", param_dag_id=dag_id))])
    editing = [Depends(_from_this_page), Depends(requires_access_dag("PUT", param_dag_id=dag_id))]

    def may_edit(user: Any) -> bool:
        return get_auth_manager().is_authorized_dag(method="PUT", details=DagDetails(id=dag_id), user=user)

    def page(template: str, plant: Plant, **values: Any) -> Response:
        html = render(template, config=plant.config, zone=plant.config.zone, **values)
        return HTMLResponse(html, headers={"Content-Security-Policy": _OWN_SCRIPTS, "Cache-Control": "no-store"})

    @app.exception_handler(ForewarnError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return _refusal(request, describe(error))

    @app.exception_handler(RequestValidationError)
    def explain_request(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return _refusal(request, f"`{fault['loc'][-1]}` is missing or wrong in that request. {fault['msg']}.")

    @app.exception_handler(401)
    async def ask_for_login(request: Request, error: HTTPException) -> Response:
        if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
            return await http_exception_handler(request, error)
        airflow = request.scope["root_path"].rpartition("/")[0]
        return RedirectResponse(f"{airflow}/api/v2/auth/login?{urlencode({'next': str(request.url)})}", 303)

    @app.get("/")
    def machines(user: GetUserDep) -> Response:
        plant, dag = open_plant(folder), DagModel.get_dagmodel(dag_id)
        context = page_contexts.plant_page_context(plant, is_paused=bool(dag and dag.is_paused))
        return page("plant.html", plant, dag_id=dag_id, may_edit=may_edit(user), **context)

    @app.get("/machines/{machine}")
    def sensors(
        machine: str, start: Start = "", end: End = "", sensor: Annotated[list[str] | None, Query()] = None
    ) -> Response:
        plant = open_plant(folder)
        return page("sensors.html", plant, **sensor_page.sensor_page_context(plant, machine, start, end, sensor or []))

    @app.post("/items/{item_id}/acknowledge", dependencies=editing)
    def acknowledge(item_id: str, user: GetUserDep, note: Field = "") -> Response:
        status.acknowledge(open_plant(folder), [item_id], user.get_name(), note)
        return RedirectResponse("../../", 303)

    @app.get("/models/{model}")
    def model(model: str, user: GetUserDep) -> Response:
        plant = open_plant(folder)
        mlflow = os.environ.get("FOREWARN_MLFLOW_UI", plant.config.registry)
        context = page_contexts.model_page_context(plant, model)
        return page("model.html", plant, may_edit=may_edit(user), mlflow=mlflow, **context)

    @app.get("/models/{model}/scores")
    def scores(model: str, start: Start = "", end: End = "") -> Response:
        plant = open_plant(folder)
        return page("scores.html", plant, **scores_page.scores_page_context(plant, model, start, end))

    @app.get("/models/{model}/warning")
    def warning(model: str, user: GetUserDep, version: int, at: Time) -> Response:
        plant = open_plant(folder)
        context = evidence_pages.warning_page_context(plant, model, version, at)
        return page("evidence.html", plant, may_edit=may_edit(user), **context)

    @app.get("/models/{model}/event")
    def event(model: str, version: int, at: Time) -> Response:
        plant = open_plant(folder)
        return page("evidence.html", plant, **evidence_pages.event_page_context(plant, model, version, at))

    @app.post("/models/{model}/promote", dependencies=editing)
    def promote(model: str, user: GetUserDep, version: Field, seen: Field = "", reason: Field = "") -> Response:
        promotion.promote(open_plant(folder), model, version, user.get_name(), reason, seen)
        return _back_to(model)

    @app.post("/models/{model}/rollback", dependencies=editing)
    def rollback(model: str, user: GetUserDep, version: Field, seen: Field = "", reason: Field = "") -> Response:
        promotion.rollback(open_plant(folder), model, version, user.get_name(), reason or "Rolled back by hand.", seen)
        return _back_to(model)

    @app.post("/models/{model}/withdraw", dependencies=editing)
    def withdraw(model: str, user: GetUserDep, seen: Field = "", reason: Field = "") -> Response:
        promotion.withdraw(open_plant(folder), model, user.get_name(), reason or "Withdrawn by hand.", seen)
        return _back_to(model)

    @app.post("/models/{model}/mark", dependencies=editing)
    def mark(
        model: str, user: GetUserDep, start: Annotated[int, Form()], verdict: Annotated[feedback.FeedbackLabel, Form()]
    ) -> Response:
        feedback.mark(open_plant(folder), model, start, verdict, user.get_name())
        return _back_to(model, "#warnings")

    @app.get("/reports/{name:path}")
    def report(name: str) -> Response:
        reports = open_plant(folder).reports.resolve()
        path = (reports / name).resolve()
        if not (path.is_relative_to(reports) and path.suffix in (".html", ".png") and path.is_file()):
            raise HTTPException(404)
        is_evidently = path.is_relative_to(reports / "drift") and not _DRIFT_PAGE.fullmatch(path.name)
        policy = _OFFLINE_SCRIPTS if is_evidently else _NO_SCRIPTS
        return FileResponse(path, headers={"Content-Security-Policy": policy})

    app.get("/scripts/{name}")(script_response)
    return app


def _refusal(request: Request, message: str) -> Response:
    """It leads back to the same view without its period, or else one level up."""
    model, home = request.path_params.get("model"), request.scope["root_path"]
    if {"from", "to", "sensor"} & request.query_params.keys():
        back = "?"
    elif model and request.scope["route"].path != "/models/{model}":
        back = f"{home}/models/{quote(model)}"
    else:
        back = f"{home}/"
    html = render("refusal.html", message=message, back=back)
    return HTMLResponse(html, 400, {"Content-Security-Policy": _NO_SCRIPTS})


def _from_this_page(request: Request) -> None:
    """A browser sends Airflow's cookie from any other port of the same host, so the cookie proves nothing."""
    same_origin = urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
    if request.headers.get("sec-fetch-site", "same-origin" if same_origin else "") != "same-origin":
        raise HTTPException(403, "This can only be done from the plant page.")


def _back_to(model: str, anchor: str = "") -> Response:
    return RedirectResponse(f"../{quote(model)}{anchor}", 303)
