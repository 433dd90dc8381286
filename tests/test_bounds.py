"""`--bounds`, the known input limits of `minmax`."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normcli

PIXELS = pd.DataFrame({"g": list("aabb"), "red": [51, 51, 102, 204], "blue": [153] * 4})
COLORS = ["red", "blue"]


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_bounds_replace_the_range_of_every_column_and_group(by, is_shared):
    params = normcli.fit(PIXELS, "minmax", bounds=(0, 255), range=(-1, 1), by=by, shared=is_shared)
    result = params.apply(PIXELS)
    assert_allclose(result[COLORS], PIXELS[COLORS] / 127.5 - 1)
    assert_array_equal(params.invert(result)[COLORS], PIXELS[COLORS])
    for column in params.columns.values():
        assert (set(column.arrays["min"]), set(column.arrays["max"])) == ({0}, {255})


def test_clip_clamps_at_the_bounds():
    params = normcli.fit(PIXELS[["red"]], "minmax", bounds=(0, 255), clip=True)
    result = params.apply(pd.DataFrame({"red": [-20, 25.5, 300]}))
    assert result["red"].tolist() == [0, 0.1, 1]


def test_fitted_values_beyond_the_bounds_extrapolate():
    params = normcli.fit(PIXELS, "minmax", bounds=(0, 102))
    assert params.apply(PIXELS)["red"].tolist() == [0.5, 0.5, 1, 2]


def test_a_config_sets_bounds_per_column(cli):
    config = cli.write("c.toml", 'method = "minmax"\n[column."r*"]\nbounds = [0, 255]\n')
    columns = normcli.fit(PIXELS, config=config).columns
    assert [(column.min, column.max) for column in columns.values()] == [(0, 255), (153, 153)]


def test_the_flag_takes_two_values_and_a_constant_column_gets_no_notice(cli):
    result = cli("fit-apply", "-m", "minmax", "--bounds", -10, 30, stdin="x\n20\n20\n")
    assert result.get_numbers("x") == [0.75, 0.75]
    assert "constant" not in result.err.lower()


def test_conflicting_upper_bounds_are_rejected(cli):
    arguments = ["fit", "-m", "minmax", "--bounds", 0, 1, "--bounds", 0, 255]
    cli.assert_fails(2, "--bounds is given as both 0 1 and 0 255", *arguments)


@pytest.mark.parametrize(
    ("method", "bounds", "message"),
    [
        ("minmax", (255, 0), "bounds needs finite LO and HI with LO below HI, not 255 0"),
        ("minmax", (0, float("inf")), "bounds needs finite LO and HI"),
        ("minmax", 255, "bounds needs two numbers"),
        ("percentile", (0, 255), "bounds .*minmax"),
    ],
)
def test_invalid_bounds_are_rejected(method, bounds, message):
    with pytest.raises(normcli.UsageError, match=message):
        normcli.fit(PIXELS, method, bounds=bounds)
