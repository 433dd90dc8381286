"""Updates the schema metadata of pandas, Spark and Hugging Face to match the output columns."""

import json
from collections.abc import Mapping

import pyarrow as pa

from normcli.column_types import TypeKind
from normcli.formats.arrow.arrays import get_column_type, get_type_name, is_list

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_TYPES = {
    "float32": "float",
    "float64": "double",
    "int8": "byte",
    "int16": "short",
    "int32": "integer",
}
HUGGING_FACE = b"huggingface"
# Other libraries' copies of the schema, which would contradict any new types.
STALE_KEYS = (b"parquet.avro.schema", b"avro.schema", b"iceberg.schema", b"r")


def update_metadata(
    metadata: Mapping[bytes, bytes],
    changed: Mapping[str, pa.DataType],
    dropped: set[str],
    is_same_schema: bool,
) -> dict[bytes, bytes]:
    """Return `metadata` updated for the output schema.

    `changed` has the type of each column that is appended, transformed or cast.
    """
    result = {k: v for k, v in metadata.items() if is_same_schema or k not in STALE_KEYS}
    numeric = {name: dtype for name, dtype in changed.items() if _is_numeric(dtype)}
    if len(numeric) < len(changed):  # Spark then derives its schema from the file's
        result.pop(SPARK_SCHEMA, None)
    if HUGGING_FACE in result:
        result[HUGGING_FACE] = _update_features(result[HUGGING_FACE], changed, dropped)
    for key, section, name_key, update_entry in (
        (b"pandas", "columns", "field_name", _update_pandas_entry),
        (SPARK_SCHEMA, "fields", "name", _update_spark_entry),
    ):
        try:
            document = json.loads(result.pop(key))
            entries = {entry.get(name_key, entry["name"]): entry for entry in document[section]}
            # pandas would fail to convert an appended column's name to a number or a tuple.
            levels = [level["pandas_type"] for level in document.get("column_indexes", ())]
            if numeric.keys() - entries.keys() and levels not in ([], ["unicode"], ["object"]):
                document["column_indexes"] = []
            for name, dtype in numeric.items():
                entry = entries.setdefault(name, {"name": name, name_key: name})
                update_entry(entry, dtype)
        except KeyError, ValueError, TypeError, AttributeError:
            continue  # absent, or too malformed to update
        document[section] = [entry for name, entry in entries.items() if name not in dropped]
        result[key] = json.dumps(document).encode()
    return result


def _is_numeric(dtype: pa.DataType) -> bool:
    return get_column_type(dtype).kind not in (TypeKind.BOOLEAN, TypeKind.STRING, TypeKind.OTHER)


def _update_features(
    encoded: bytes, changed: Mapping[str, pa.DataType], dropped: set[str]
) -> bytes:
    """Update Hugging Face's `info.features`. It infers the feature of a column with no entry."""
    try:
        document = json.loads(encoded)
        features = document["info"]["features"]
        for name, dtype in changed.items():
            if _is_numeric(dtype):
                features[name] = _build_feature(dtype, features.get(name))
            else:
                features.pop(name, None)
        for name in dropped:
            features.pop(name, None)
        document.pop("fingerprint", None)  # it identifies the old values in the library's cache
    except KeyError, ValueError, TypeError, AttributeError:
        return encoded  # no features to update
    return json.dumps(document).encode()


def _build_feature(dtype: pa.DataType, old_feature: object) -> object:
    if not is_list(dtype):
        return {"dtype": get_type_name(dtype), "_type": "Value"}
    item = _build_feature(dtype.value_type, None)
    if isinstance(old_feature, list):
        return [item]
    if pa.types.is_large_list(dtype):
        return {"feature": item, "_type": "LargeList"}
    # Releases before 4.0 know only "Sequence", which later ones read too.
    is_named_list = isinstance(old_feature, dict) and old_feature.get("_type") == "List"
    length = {"length": dtype.list_size} if pa.types.is_fixed_size_list(dtype) else {}
    return {"feature": item, **length, "_type": "List" if is_named_list else "Sequence"}


def _update_pandas_entry(entry: dict[str, object], dtype: pa.DataType) -> None:
    if is_list(dtype):
        entry.update(pandas_type=f"list[{get_type_name(dtype.value_type)}]", numpy_type="object")
    elif pa.types.is_decimal(dtype):
        details = {"precision": dtype.precision, "scale": dtype.scale}
        entry.update(pandas_type="decimal", numpy_type="object", metadata=details)
    else:
        entry.update(
            pandas_type=get_type_name(dtype), numpy_type=get_type_name(dtype), metadata=None
        )


def _update_spark_entry(entry: dict[str, object], dtype: pa.DataType) -> None:
    entry.update(type=_to_spark_type(dtype), nullable=True)
    entry.setdefault("metadata", {})


def _to_spark_type(dtype: pa.DataType) -> str | dict[str, object]:
    if is_list(dtype):
        item, nullable = _to_spark_type(dtype.value_type), dtype.value_field.nullable
        return {"type": "array", "elementType": item, "containsNull": nullable}
    if pa.types.is_decimal(dtype):
        return f"decimal({dtype.precision},{dtype.scale})"
    return SPARK_TYPES.get(get_type_name(dtype), "long")
