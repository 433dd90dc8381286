"""The `Transformer` works without any I/O."""

import numpy as np
import pandas as pd
import pytest

import normcli
from normcli.column_types import ColumnType
from normcli.formats.schema import TableSchema
from normcli.transform.options import TransformOptions
from normcli.transform.transformer import CellError, Transformer


def test_a_transformer_maps_arrays_to_arrays():
    frame = pd.DataFrame({"a": [2.0, 6.0], "b": [10.0, 30.0]})
    params = normcli.fit(frame, "minmax")
    schema = TableSchema("arrays", ["b", "a"], [ColumnType.from_name("float64")] * 2)
    transformer = Transformer(params, schema, TransformOptions())
    names = [schema.names[column.position] for column in transformer.request.columns]
    assert names == [column.name for column in transformer.output_schema.columns]
    inputs = {"a": [3.0, np.nan], "b": [20.0, 50.0]}
    result, counts = transformer.transform(np.array([inputs[name] for name in names]))
    expected = {"a": [0.25, np.nan], "b": [0.5, 2.0]}
    np.testing.assert_array_equal(result.values, [expected[name] for name in names])
    assert (counts.row_count, counts.outside_count) == (2, 1)

    with pytest.raises(CellError) as error:
        transformer.transform(np.array([[1.0, 1.0], [1.0, np.inf]]))
    assert (error.value.row, schema.names[error.value.position]) == (1, names[1])
