"""A version's description in MLflow, in Markdown: the decisions on it, its model card, and how to load it.

Comments mark where the card begins and ends, so that the other two parts can change and a person's edits stay.
"""

from collections.abc import Mapping
from shlex import quote

from forewarn.config import machine_of

_CARD, _USAGE = "\n\n<!-- model card -->\n\n", "\n\n<!-- usage -->\n\n"
_LIMIT = 5000
"""The width of MLflow's column. PostgreSQL refuses a longer text."""
_USAGE_TEXT = """\
&nbsp;

#### To use this version

```sh
forewarn export {machine} rows.parquet{snapshot}
```

With this MLflow's address in `MLFLOW_TRACKING_URI`:

```python
import mlflow, pandas

uri = "models:/{model}/{number}"
model = mlflow.pyfunc.load_model(uri)
rows = pandas.read_parquet("rows.parquet")
scores = model.predict(rows)
```

For the version that devices run, write `@champion` in place of `/{number}`."""


def fitted(description: str) -> str:
    """The description, short enough for MLflow."""
    return _joined(*_parts(description))


def with_decisions(description: str, decisions: str) -> str:
    """The description with other decisions at its top."""
    _, card, usage = _parts(description)
    return _joined(decisions, card, usage)


def with_usage(description: str, model: str, number: int, tags: Mapping[str, str]) -> str:
    """The description with the code that loads the version, and exports the data that it was trained on."""
    decisions, card, _ = _parts(description)
    snapshot = f" \\\n  --snapshot {tags['snapshot']}" if "snapshot" in tags else ""
    usage = _USAGE_TEXT.format(machine=quote(machine_of(model)), snapshot=snapshot, model=model, number=number)
    return _joined(decisions, card, usage)


def has_usage(description: str) -> bool:
    """Whether the description says how to load the version."""
    return _USAGE in description


def _parts(description: str) -> tuple[str, str, str]:
    decisions, _, rest = description.rpartition(_CARD)
    card, _, usage = rest.partition(_USAGE)
    return decisions, card, usage


def _joined(decisions: str, card: str, usage: str) -> str:
    """A card that does not fit loses its last lines. The version's artifacts have all of it."""
    before, after = decisions and decisions + _CARD, usage and _USAGE + usage
    if len(card) > (room := _LIMIT - len(before) - len(after)):
        card = card[:room].rpartition("\n")[0]
    return before + card + after
