"""The manual keeps up with the product."""

import re
from pathlib import Path

from typer.main import get_command

from forewarn.cli import app
from forewarn.config import Config, load_config
from forewarn.config.kinds import BUILT_IN, config_class

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_every_key_has_a_row_in_a_table():
    """A key is in the first column. The keys of a small block may be in the row of the key that holds it."""
    rows = [
        line.split("|")[1:-1]
        for path in ROOT.glob("docs/*.md")
        for line in path.read_text().splitlines()
        if line.startswith("| `")
    ]
    described = {}
    for first, *others in rows:
        for key in re.findall(r"`(\w+)`", first):
            described.setdefault(key, set()).update(
                re.findall(r"\w+", " ".join(re.findall("`[^`]+`", "".join(others))))
            )
    missing = set()
    for model in (Config, *map(config_class, BUILT_IN)):
        schema = model.model_json_schema()
        sections = {"": schema, **schema.get("$defs", {})}
        for name, section in sections.items():
            holders = [
                key
                for each in sections.values()
                for key, value in each.get("properties", {}).items()
                if f"/{name}'" in str(value)
            ]
            nested = set().union(*(described.get(key, set()) for key in holders))
            missing |= {f"{name}.{key}" for key in section.get("properties", {}) if key not in {*described, *nested}}
    assert missing == set()


def test_every_command_and_option_is_documented():
    lines = page("commands.md").splitlines()
    for name, command in get_command(app).commands.items():
        described = " ".join(line for line in lines if f"`forewarn {name}" in line)
        options = {option for parameter in command.params for option in parameter.opts if option.startswith("--")}
        assert described and [option for option in options - {"--plant"} if option not in described] == [], name


def test_the_examples_run(tmp_path):
    for text, models in zip(blocks("config.md", "yaml"), (4, 2), strict=True):
        (tmp_path / "forewarn.yaml").write_text(text)
        assert len(load_config(tmp_path / "forewarn.yaml").models) == models
    exec(blocks("commands.md", "python")[0], names := {})
    assert names["variance"].shape == (2000,)


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    quoted = re.findall(r'(?m)^\| "(.+?)" \|', page("troubleshooting.md"))
    assert quoted and [words for words in quoted if words not in source] == []


def test_every_link_leads_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", path.read_text()):
            text = (path.parent / target).read_text()
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.lower(), (path.name, anchor)
