"""The plant page. Airflow leaves a plugin's routes open to anyone, so every one here asks for a login."""

import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from forewarn.commands import feedback, page_contexts, promotion, status
from forewarn.errors import ForewarnError
from forewarn.pipeline.runner import describe
from forewarn.plant import Plant
from forewarn.reporting.rendering import render

Field = Annotated[str, Form(max_length=500)]
_NO_SCRIPTS = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self'; form-action 'self'; frame-ancestors 'none'"
)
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
        return HTMLResponse(html, headers={"Content-Security-Policy": _NO_SCRIPTS, "Cache-Control": "no-store"})

    @app.exception_handler(ForewarnError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        model, home = request.path_params.get("model"), request.scope["root_path"]
        back = f"{home}/models/{quote(model)}" if model and request.method == "POST" else f"{home}/"
        html = render("refusal.html", message=describe(error), back=back)
        return HTMLResponse(html, 400, {"Content-Security-Policy": _NO_SCRIPTS})

    @app.exception_handler(401)
    async def ask_for_login(request: Request, error: HTTPException) -> Response:
        if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
            return await http_exception_handler(request, error)
        airflow = request.scope["root_path"].rpartition("/")[0]
        return RedirectResponse(f"{airflow}/api/v2/auth/login?{urlencode({'next': str(request.url)})}", 303)

    @app.get("/")
    def machines(user: GetUserDep) -> Response:
        plant = Plant.open(folder)
        return page("plant.html", plant, may_edit=may_edit(user), **page_contexts.plant_page_context(plant))

    @app.post("/items/{item_id}/acknowledge", dependencies=editing)
    def acknowledge(item_id: str, user: GetUserDep, note: Field = "") -> Response:
        status.acknowledge(Plant.open(folder), [item_id], user.get_name(), note)
        return RedirectResponse("../../", 303)

    @app.get("/models/{model}")
    def model(model: str, user: GetUserDep) -> Response:
        plant = Plant.open(folder)
        mlflow = os.environ.get("FOREWARN_MLFLOW_UI", plant.config.registry)
        context = page_contexts.model_page_context(plant, model)
        return page("model.html", plant, may_edit=may_edit(user), mlflow=mlflow, **context)

    @app.post("/models/{model}/promote", dependencies=editing)
    def promote(model: str, user: GetUserDep, version: Field, seen: Field = "", reason: Field = "") -> Response:
        promotion.promote(Plant.open(folder), model, version, user.get_name(), reason, seen)
        return _back_to(model)

    @app.post("/models/{model}/rollback", dependencies=editing)
    def rollback(model: str, user: GetUserDep, version: Field, seen: Field = "", reason: Field = "") -> Response:
        promotion.rollback(Plant.open(folder), model, version, user.get_name(), reason or "Rolled back by hand.", seen)
        return _back_to(model)

    @app.post("/models/{model}/withdraw", dependencies=editing)
    def withdraw(model: str, user: GetUserDep, seen: Field = "", reason: Field = "") -> Response:
        promotion.withdraw(Plant.open(folder), model, user.get_name(), reason or "Withdrawn by hand.", seen)
        return _back_to(model)

    @app.post("/models/{model}/mark", dependencies=editing)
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
        is_evidently = path.is_relative_to(reports / "drift") and not _DRIFT_PAGE.fullmatch(path.name)
        policy = _OFFLINE_SCRIPTS if is_evidently else _NO_SCRIPTS
        return FileResponse(path, headers={"Content-Security-Policy": policy})

    return app


def _from_this_page(request: Request) -> None:
    """A browser sends Airflow's cookie from any other port of the same host, so the cookie proves nothing."""
    same_origin = urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
    if request.headers.get("sec-fetch-site", "same-origin" if same_origin else "") != "same-origin":
        raise HTTPException(403, "This can only be done from the plant page.")


def _back_to(model: str, anchor: str = "") -> Response:
    return RedirectResponse(f"../{quote(model)}{anchor}", 303)
