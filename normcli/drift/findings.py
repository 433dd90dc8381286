"""Builds the findings that `check` reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from normcli.drift.matrix_inspector import (
    FORMAT_MISMATCH,
    INFINITE,
    NO_DATA_CODE,
    NON_NUMERIC,
    OTHER_SIGN,
    OUTSIDE_DOMAIN,
    OVERFLOW,
)
from normcli.drift.thresholds import FLAGS, Comparison, ThresholdViolation
from normcli.messages import (
    escape_text,
    format_number,
    format_percent,
    pluralize,
    quote_text,
    shell_quote,
)
from normcli.params.model import ColumnParams, GroupKey
from normcli.scan.scan_batch import Cell


@dataclass(frozen=True)
class Finding:
    """One row of the report. The field names are the keys of `check --json`."""

    column: str | None  # None for a finding about the whole table
    kind: str
    fitted: str
    seen: str
    flag: str | None = None  # the flag that sets `limit`, or that suppresses the finding
    value: float | None = None
    limit: float | None = None


def describe_violation(name: str, comparison: Comparison, violation: ThresholdViolation) -> Finding:
    fitted, new = comparison.fitted, comparison.new
    fitted_values, new_values, value = fitted.values, new.values, violation.value
    if violation.metric == "missing":
        fitted_text, seen_text = (
            f"{format_percent(sample.missing_count / sample.row_count)} missing"
            for sample in (fitted, new)
        )
    elif violation.metric == "outside":
        fitted_range = comparison.fixed_range or (fitted_values.min, fitted_values.max)
        fitted_text = _format_range(*fitted_range)
        seen_text = _format_range(new_values.min, new_values.max)
        range_suffix = " their group's range" if comparison.group_counts else ""
        seen_text += f", {format_percent(value)} outside{range_suffix}"
    elif violation.metric == "shift":
        fitted_text, seen_text = (
            f"mean {format_number(sample.mean)}" for sample in (fitted_values, new_values)
        )
        seen_text += f", {format_number(value, 3)} std away" if fitted_values.std else ""
    else:
        fitted_text, seen_text = (
            f"std {format_number(sample.std)}"
            if sample.std
            else f"always {format_number(sample.min)}"
            for sample in (fitted_values, new_values)
        )
        direction = "wider" if new_values.std > fitted_values.std else "narrower"
        seen_text += (
            f", {format_number(value, 3)} times {direction}"
            if fitted_values.std and new_values.std
            else ""
        )
    return Finding(
        name,
        violation.metric,
        fitted_text,
        seen_text,
        FLAGS[violation.metric],
        value,
        violation.threshold,
    )


def describe_cell_errors(
    column: ColumnParams, error_type: int, count: int, first_cell: Cell
) -> Finding:
    na_flag = f"--na {shell_quote(first_cell.text)}"
    fitted_range = _format_range(column.min, column.max)
    finding_kind, expected, flag = {
        NON_NUMERIC: ("non-numeric", "numbers", na_flag),
        FORMAT_MISMATCH: ("non-numeric", "one decimal mark and sign", "--decimal-mark"),
        INFINITE: ("infinite", "finite numbers", na_flag),
        OUTSIDE_DOMAIN: (
            "domain",
            f"{column.method.name}, above {column.method.exclusive_lower_bound:g}",
            na_flag,
        ),
        NO_DATA_CODE: ("no-data-code", fitted_range, na_flag),
        OVERFLOW: ("overflow", f"{column.method.name}, {fitted_range}", na_flag),
        OTHER_SIGN: ("sign", f"the sign {column.sign}", None),
    }[error_type]
    suffix = f" and {pluralize(count - 1, 'more cell')}" if count > 1 else ""
    seen_text = f"{quote_text(first_cell.text)} at {first_cell.location}{suffix}"
    return Finding(column.name, finding_kind, expected, seen_text, flag, count)


def describe_normalized(column: ColumnParams) -> Finding:
    fitted_range, flag = _format_range(column.min, column.max), f"-x {shell_quote(column.name)}"
    return Finding(column.name, "normalized", fitted_range, "values in the normalized range", flag)


def _format_range(low: float, high: float) -> str:
    return f"{format_number(low)} to {format_number(high)}"


def describe_unseen_groups(
    by: Sequence[str], fitted_group_count: int, unseen_keys: set[GroupKey], row_count: int
) -> Finding:
    examples = [", ".join(map(quote_text, key)) for key in sorted(unseen_keys)[:5]]
    suffix = (
        f" and {len(unseen_keys) - len(examples):,} more"
        if len(unseen_keys) > len(examples)
        else ""
    )
    seen_text = f"{'; '.join(examples)}{suffix} in {pluralize(row_count, 'row')}"
    fitted_text = pluralize(fitted_group_count, "group")
    return Finding(
        ",".join(by), "unseen-group", fitted_text, seen_text, "--unseen global", len(unseen_keys)
    )


def format_row(finding: Finding) -> list[str]:
    flag = finding.flag or ""
    flag += "" if finding.limit is None else f" {finding.limit:g}"
    return [escape_text(finding.column or ""), finding.kind, finding.fitted, finding.seen, flag]
