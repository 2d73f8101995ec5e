"""Which sensors drove a warning."""

from dataclasses import replace

import numpy as np

from forewarn_edge.bundle import Bundle
from forewarn_edge.features import alignment
from forewarn_edge.grid import Rows


def drivers(bundle: Bundle, rows: Rows, at: int, most: int = 3) -> list[str]:
    """The sensors without which the warning would be weakest: each in turn is held at its typical value.

    All the trials are scored at once, as stretches of one history that lie a gap apart.
    """
    card, sensors = bundle.card, bundle.card.inputs.sensors
    recent = rows[rows.position(rows.steps[at] - bundle.context) : at + 1]
    align = alignment(card.inputs)
    apart = 4 * bundle.context // align * align + align
    trials = [None, *sensors]
    history = replace(
        recent,
        steps=np.concatenate([recent.steps + trial * apart for trial in range(len(trials))]),
        sensors={
            name: np.concatenate(
                [np.full(len(recent), card.typical[name]) if name == held else recent.sensors[name] for held in trials]
            )
            for name in sensors
        },
    )
    probability = bundle.outputs(history, np.arange(1, len(trials) + 1) * len(recent) - 1)["probability"]
    drops = probability[0] - probability[1:]
    ranked = np.argsort(-drops, kind="stable")[:most]
    return [sensors[place] for place in ranked if drops[place] >= min(drops.max(), drops.max() / 4)]
