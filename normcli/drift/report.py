"""Compares a data set with the fitted parameters, and builds the report of `check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from normcli.cell_rules import CellOptions
from normcli.drift import findings
from normcli.drift.accumulator import DriftAccumulator
from normcli.drift.column_matching import get_list_names, match_columns
from normcli.drift.comparisons import build_comparisons
from normcli.drift.findings import Finding
from normcli.drift.thresholds import DriftThresholds, find_violations
from normcli.messages import pluralize
from normcli.params.model import FittedParams
from normcli.scan.dataset import Dataset
from normcli.transform.column_pairing import select_fitted_columns


@dataclass(frozen=True)
class CheckOptions:
    thresholds: Mapping[str, DriftThresholds]  # by column name
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    cells: CellOptions = field(default_factory=CellOptions)
    unseen: str = "error"  # or global


@dataclass
class Report:
    """The result of `check`. The field names are the keys of `check --json`."""

    rows: int = 0
    columns: int = 0
    findings: list[Finding] = field(default_factory=list)
    allowed: list[Finding] = field(default_factory=list)  # violations that are not significant


def check_dataset(fitted: FittedParams, dataset: Dataset, options: CheckOptions) -> Report:
    selected = select_fitted_columns(fitted, options.columns, options.exclude)
    match = match_columns(fitted, dataset.schema, selected, options.cells)
    accumulator = DriftAccumulator(fitted, match)
    state, columns = accumulator.accumulate(dataset), [c.column for c in accumulator.columns]
    report = Report(state.row_count, len(columns), match.findings)
    if not state.row_count:
        report.findings.append(
            Finding(None, "no-rows", pluralize(fitted.row_count, "row"), "no rows")
        )
        return report
    if state.unseen_keys and options.unseen != "global":
        unseen_row_count = int(state.slot_row_counts[0])
        report.findings.append(
            findings.describe_unseen_groups(
                fitted.by, len(fitted.group_keys), state.unseen_keys, unseen_row_count
            )
        )
    for (error_type, index), example in sorted(state.examples.items()):
        count = int(state.error_counts[error_type, index])
        report.findings.append(
            findings.describe_cell_errors(columns[index], error_type, count, example)
        )
    for column, comparison in zip(columns, build_comparisons(fitted, columns, state), strict=True):
        for violation in find_violations(comparison, options.thresholds[column.name], len(columns)):
            finding_list = report.allowed if violation.is_insignificant else report.findings
            finding_list.append(findings.describe_violation(column.name, comparison, violation))
    failed_names = {finding.column for finding in report.findings}
    report.findings += [
        findings.describe_normalized(columns[index])
        for index in state.normalized_indices
        if columns[index].name not in failed_names
    ]
    _sort_findings(fitted, report)
    return report


def _sort_findings(fitted: FittedParams, report: Report) -> None:
    """Sort by the order of the fitted columns, after the findings about anything else."""
    list_names, column_order = get_list_names(fitted), dict[str | None, int]()
    for index, name in enumerate(fitted.all_columns):
        column_order[name] = index
        column_order.setdefault(list_names.get(name, name), index)
    for finding_list in (report.findings, report.allowed):
        finding_list.sort(key=lambda finding: column_order.get(finding.column, -1))
