"""Information derived from an Arrow schema, cached for the files that share it."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from normcli.column_names import deduplicate_names
from normcli.column_types import MAX_COLUMNS, ColumnType
from normcli.errors import DataError
from normcli.formats.arrow.arrays import get_column_type


class ArrowSchemaInfo(NamedTuple):
    """An Arrow schema, and the `TableSchema` fields that are derived from it."""

    schema: pa.Schema
    names: list[str]
    types: list[ColumnType]
    index_positions: frozenset[int]
    class_label_positions: frozenset[int]

    @classmethod
    def from_schema(cls, schema: pa.Schema, label: str) -> ArrowSchemaInfo:
        if len(schema) > MAX_COLUMNS:
            raise DataError(f"{label} has more than {MAX_COLUMNS:,} columns, which is the limit.")
        names = deduplicate_names(schema.names)
        index_columns = _parse_pandas_metadata(schema).get("index_columns", [])
        index_positions = frozenset(
            position
            for position, name in enumerate(names)
            if name in index_columns or re.fullmatch(r"__index_level_\d+__", name)
        )
        declared = _find_class_labels(schema)
        class_label_positions = frozenset(p for p, name in enumerate(names) if name in declared)
        return cls(
            schema,
            names,
            list(map(get_column_type, schema.types)),
            index_positions,
            class_label_positions,
        )


def _find_class_labels(schema: pa.Schema) -> set[str]:
    """Return the columns that Hugging Face's metadata declares as a `ClassLabel`."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            name
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except KeyError, ValueError, TypeError, AttributeError:
        return set()


def _parse_pandas_metadata(schema: pa.Schema) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {})[b"pandas"]))
    except KeyError, ValueError, TypeError:
        return {}


class _SchemaKey(bytes):
    """A cache key. Arrow's schema equality ignores some stored details, like metadata order."""

    schema: pa.Schema

    @classmethod
    def from_schema(cls, schema: pa.Schema) -> _SchemaKey:
        key = cls(schema.serialize())
        key.schema = schema
        return key


def cache_by_schema[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Memoize `function`, whose first argument is a schema. Files usually share their schema."""
    cached = functools.lru_cache(4)(lambda key, *args: function(key.schema, *args))
    return lambda schema, *args: cached(_SchemaKey.from_schema(schema), *args)
