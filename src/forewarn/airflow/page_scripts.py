"""The two scripts of the plant page. Plotly's comes from its installed package, so no page needs the internet."""

from functools import cache
from importlib.resources import files

from fastapi import HTTPException, Request, Response

from forewarn.hashing import short_hash


def script_response(name: str, request: Request) -> Response:
    """A script. A browser fetches it again only after an upgrade has changed it."""
    if name not in ("plotly.js", "charts.js"):
        raise HTTPException(404)
    content, tag = _script(name)
    headers = {"ETag": tag, "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, media_type="text/javascript", headers=headers)


@cache
def _script(name: str) -> tuple[bytes, str]:
    from plotly.offline import get_plotlyjs

    text = (
        get_plotlyjs() if name == "plotly.js" else files("forewarn.reporting").joinpath("templates", name).read_text()
    )
    return text.encode(), f'"{short_hash(text)}"'
