"""These fail when a library changes something private that Forewarn relies on."""

import pytest

from forewarn.models import UEDSM, ALDNet


@pytest.mark.parametrize(("fit", "name"), [(ALDNet(dropout=1.0).fit, "dropout"), (UEDSM(p=-0.1).fit_resample, "p")])
def test_scikit_learn_still_checks_parameters_against_their_constraints(fit, name):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of .* must be a float in the range"):
        fit([[0.0], [1.0]] * 10, [0, 1] * 10)
