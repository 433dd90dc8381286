"""Migrates pickles from the releases that stored `Params` as Python objects.

Those pickles name `normcli.api.Params`, `normcli.params.Column` and the classes in
`normcli.methods`, so these paths must stay importable. Newer pickles hold the JSON document.
"""

from collections.abc import Mapping
from typing import Any

from normcli.cell_rules import CellRules
from normcli.column_types import ColumnType
from normcli.params.model import ColumnParams, FittedParams


class PickledColumn:
    """Receives the attributes of an old column."""


def migrate_state(state: Mapping[str, Any]) -> FittedParams:
    """Convert the `__dict__` of an old `Params`."""
    columns = {}
    for name, pickled in state["columns"].items():
        fields = vars(pickled).copy()
        columns[name] = ColumnParams(
            type=ColumnType.from_name(fields.pop("type")),
            rules=CellRules(na=fields.pop("na")),
            decimal_separator=fields.pop("decimal_mark"),
            is_target=fields.pop("target"),
            **fields,
        )
    return FittedParams(
        row_count=state["rows"],
        columns=columns,
        input_names=state["input_names"],
        input_has_header=state["input_has_header"],
        na=state["na"],
        by=state["by"],
        group_keys=state["keys"],
        shared=state["shared"],
        norm_column=state["norm_column"],
    )
