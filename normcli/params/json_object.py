"""Typed access to a parsed JSON object, with errors that name the key."""

from typing import Any

_REQUIRED = object()
_TYPE_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
}


class InvalidJsonError(Exception):
    pass


class JsonObject:
    """A member without a `default` is required. An int is accepted where a float is expected."""

    def __init__(self, members: object, description: str) -> None:
        if not isinstance(members, dict):
            raise InvalidJsonError(f"{description} is not an object")
        self.members, self._description = members, description

    def validate_member(self, condition: object, key: str, expectation: str) -> None:
        if not condition:
            raise self.build_error(key, expectation)

    def build_error(self, key: str, expectation: str) -> InvalidJsonError:
        return InvalidJsonError(f'"{key}" in {self._description} must be {expectation}')

    def get_value(self, key: str, value_type: type, default: object = _REQUIRED) -> Any:
        if key not in self.members:
            self.validate_member(default is not _REQUIRED, key, "present")
            return default
        value = self.members[key]
        self.validate_member(type(value) in _get_accepted(value_type), key, _TYPE_NAMES[value_type])
        return value_type(value)

    def get_list[Item](
        self, key: str, item_type: type[Item], default: object = _REQUIRED
    ) -> list[Item]:
        values = self.get_value(key, list, default)
        are_valid = set(map(type, values)) <= _get_accepted(item_type)
        self.validate_member(are_valid, key, f"a list, each item {_TYPE_NAMES[item_type]}")
        return values

    def get_object(self, key: str, default: object = _REQUIRED) -> JsonObject:
        return JsonObject(self.get_value(key, dict, default), f'"{key}" of {self._description}')

    def get_mapping[Value](self, key: str, value_type: type[Value]) -> dict[str, Value]:
        """Return the optional object `key`, whose members all have `value_type`."""
        child = self.get_object(key, {})
        return {name: child.get_value(name, value_type) for name in child.members}


def _get_accepted(value_type: type) -> set[type]:
    return {float, int} if value_type is float else {value_type}
