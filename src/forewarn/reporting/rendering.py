"""Filling in the templates. In HTML everything is escaped, so users' text stays text."""

import json
import re
from datetime import tzinfo
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from forewarn.registry.links import version_link
from forewarn.times import SECOND, format_duration, to_datetime
from forewarn.wording import counted

_CODE_STYLE = "background:#eef1f4;font:13px Consolas,monospace"


def render(template: str, **values: Any) -> str:
    """A template, filled in with the values."""
    return _environment().get_template(template).render(values)


def local(time: int, zone: tzinfo, seconds: bool = False) -> str:
    """Nanoseconds since 1970 as a date and time in a zone, to the minute or the second."""
    return to_datetime(time).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M")


def markdown_text(text: object) -> str:
    """Text on one line, with everything that Markdown would act on escaped."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(str(text).split()))


def _code(code: str) -> str:
    """An alarm code as an entry of `codes`, which also names its model."""
    if code.isdecimal():
        return code
    name = re.sub(r"\W+", "-", code).strip("-")[:60] or "code"
    return json.dumps(code if name == code else {name: [code]}, ensure_ascii=False)


def _prose(sentence: str) -> Markup:
    """A sentence as HTML. Names and commands, which it quotes in backticks, are set as code."""
    return Markup(re.sub(r"`([^`]+)`", rf'<code style="{_CODE_STYLE}">\1</code>', str(escape(sentence))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("forewarn.reporting"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        prose=_prose,
        local=local,
        md=markdown_text,
        path=quote,
        quoted=lambda value: json.dumps(value, ensure_ascii=False),
        code=_code,
        words=lambda name: name.replace("_", " "),
        count=lambda number: f"{number:,}",
        counted=counted,
        duration=format_duration,
        percent=lambda share: f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}",
        seconds=lambda seconds: format_duration(int(seconds * SECOND)),
    )
    environment.globals["version_link"] = version_link
    return environment
