"""How the cells of a column are interpreted: missing-value tokens, accepted codes and suffixes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from normcli.column_names import Assignment, ColumnIndex
from normcli.errors import UsageError
from normcli.messages import shell_quote

type Suffix = tuple[str, float]  # its text and its factor


@dataclass(frozen=True)
class CellRules:
    """The rules of one column."""

    na: tuple[str, ...] = ()
    not_na: tuple[float, ...] = ()  # values that are data although they resemble no-data codes
    suffixes: tuple[Suffix, ...] = ()

    def __or__(self, other: CellRules) -> CellRules:
        """Combine both. Where both have a suffix, the factor in `other` applies."""
        suffixes = tuple((dict(self.suffixes) | dict(other.suffixes)).items())
        return CellRules(self.na + other.na, self.not_na + other.not_na, suffixes)


@dataclass(frozen=True)
class CellOptions:
    """The rules that a user gave, before their selectors are matched against a table."""

    na: Sequence[Assignment[str]] = ()
    not_na: Sequence[Assignment[float]] = ()
    suffixes: Sequence[Assignment[Suffix]] = ()

    @property
    def common_na(self) -> tuple[str, ...]:
        """The tokens that apply to every column."""
        return tuple(token for selector, token in self.na if selector is None)

    @property
    def suffix_texts(self) -> frozenset[str]:
        return frozenset(text for _, (text, _) in self.suffixes)

    def resolve_rules(self, index: ColumnIndex) -> list[CellRules]:
        """Return the rules of each column in `index`, by position."""
        na = _group_by_column(self.na, index, "--na")
        not_na = _group_by_column(self.not_na, index, "--not-na")
        suffixes = _group_by_column(self.suffixes, index, "--suffix")

        def build_rules(name: str | None) -> CellRules:
            factors = dict(suffixes[name])
            for text, factor in suffixes[name]:
                if factors[text] != factor:
                    raise UsageError(f"--suffix gives {shell_quote(text)} two different factors.")
            return CellRules(tuple(na[name]), tuple(not_na[name]), tuple(factors.items()))

        common, selected = build_rules(None), {*na, *not_na, *suffixes}
        return [common | build_rules(name) if name in selected else common for name in index.names]


def _group_by_column[Value](
    assignments: Sequence[Assignment[Value]], index: ColumnIndex, flag: str
) -> dict[str | None, list[Value]]:
    """Return the values by column name. The key None has those without a selector."""
    values = defaultdict[str | None, list[Value]](list)
    for selector, value in assignments:
        for name in [None] if selector is None else index.select([selector], flag):
            values[name].append(value)
    return values
