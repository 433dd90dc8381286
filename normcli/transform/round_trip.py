"""Restores the decimals that `apply` read, so that `invert` gives 5 and not 5.000000000000001."""

from collections.abc import Iterator, Sequence

import numpy as np

from normcli.array_types import Mask, Matrix
from normcli.decimal_conversion import round_to_decimal_places, round_to_digits
from normcli.methods.base import BatchParameters, Method
from normcli.params.model import ColumnParams


class RoundTripRounder:
    def __init__(
        self, method: Method, columns: Sequence[ColumnParams], parameters: BatchParameters
    ) -> None:
        self._method = method
        sizes = np.maximum(parameters.get_table("max"), -parameters.get_table("min"))
        self._magnitudes = np.floor(np.log10(np.where(sizes > 0, sizes, 1))).astype(np.int64) + 1
        self._decimal_places = np.array([c.decimals[1] if c.decimals else -1 for c in columns])

    def find_shortest_round_trip(
        self, x: Matrix, y: Matrix, parameters: BatchParameters, is_pending: Mask
    ) -> Matrix:
        """Replace each pending value of `x` by a short decimal that normalizes to exactly `y`.

        A prediction has no such decimal, so it stays unrounded.
        """
        result = x
        for candidate in self._iter_candidates(x, parameters):
            is_miss = self._method.forward(candidate, parameters) != y
            if self._method.saturates:
                low, high = parameters["min"], parameters["max"]
                is_miss |= (candidate < low) | (candidate > high)
                # Values just inside an end normalize as it does, and must not replace it.
                is_miss |= (candidate != x) & ((x == low) | (x == high))
            is_miss &= is_pending
            if result is x and not is_miss.any():
                return candidate
            if (is_hit := is_pending ^ is_miss).any():
                result, is_pending = np.where(is_hit, candidate, result), is_miss
            if not is_pending.any():
                break
        return result

    def _iter_candidates(self, x: Matrix, parameters: BatchParameters) -> Iterator[Matrix]:
        """Yield `x` at the fitted decimal places, and then at increasing precisions."""

        def round_significant(digits: int) -> Matrix:
            return round_to_digits(x, digits, self._magnitudes, parameters.kernel_group_slots)

        decimal_places, precisions = self._decimal_places, self._method.round_trip_digits
        if (is_known := decimal_places >= 0).all():
            yield round_to_decimal_places(x, decimal_places)
        elif is_known.any():
            candidate = round_significant(precisions[0])
            candidate[is_known] = round_to_decimal_places(x[is_known], decimal_places[is_known])
            yield candidate
        yield from map(round_significant, precisions)
