"""Why a message did not get through."""

from typing import NamedTuple


class DeliveryError(NamedTuple):
    """One obstacle to delivery. It becomes an open item of this `kind` and `subject`."""

    kind: str
    subject: str
    message: str
    advice: str
