"""Decides from their cells which candidate columns are fitted, and rejects suspect data."""

from collections.abc import Sequence

from normcli.errors import DataError
from normcli.fitting.column_profile import NON_NUMERIC, OUTSIDE_DOMAIN, ColumnProfiles, is_id_name
from normcli.fitting.column_selection import (
    NO_VALUES,
    TARGET_IN_NORM,
    Candidate,
    build_target_error,
)
from normcli.fitting.integer_roles import CODE, LABEL, infer_role
from normcli.formats import parse_stats as ps
from normcli.messages import NOTICE_NAME_LIMIT, format_name_list, quote_text, shell_quote
from normcli.stats.moments import Moments
from normcli.stats.no_data import HIGHEST_NEGATIVE_CODE, LOWEST_POSITIVE_CODE, format_code
from normcli.text_measurements import are_markers, find_suffixed_cells

FLAG, TEXT_COLUMN = "0/1 flag", "text"
MAX_STRAY_TEXT_FRACTION = 0.1


def screen_columns(
    label: str, candidates: Sequence[Candidate], profiles: ColumnProfiles, moments: Moments
) -> dict[str, str]:
    """Return the reason for each of the `candidates` that is left out.

    Raises `DataError` if leaving a column out, or fitting it, would hide an error in the data.
    `label` names the input, and `moments` has the overall statistics as its first group.
    """
    overall = Moments(moments.state[:1])
    counts, lows, highs = (a[:, 0].tolist() for a in (overall.count, overall.min, overall.max))
    reasons, kept = dict[str, str](), list[int]()
    for index, candidate in enumerate(candidates):
        statistics = counts[index], lows[index], highs[index]
        reason = _get_exclusion_reason(candidate, profiles, index, *statistics)
        if candidate.is_target and candidate.method.is_row_wise and reason is None:
            reason = TARGET_IN_NORM
        if candidate.is_target and reason not in (None, LABEL, CODE, FLAG, TEXT_COLUMN):
            raise build_target_error(candidate.name, reason or "")
        if reason:
            reasons[candidate.name] = reason
        else:
            kept.append(index)
    _reject_no_data_codes(label, candidates, profiles, {i: (lows[i], highs[i]) for i in kept})
    for index in kept:
        _reject_mixed_signs(candidates[index].name, profiles.get_signs(index))
        profiles.raise_first_error(index, [OUTSIDE_DOMAIN])
    return reasons


def _get_exclusion_reason(
    candidate: Candidate, profiles: ColumnProfiles, index: int, count: int, low: float, high: float
) -> str | None:
    if _is_text(candidate, profiles, index, count):
        return TEXT_COLUMN
    flags = profiles.get_flags(index)
    if not candidate.is_selected:
        if flags & ps.ZERO_PADDED:
            return "zero-padded codes"
        if flags & ps.PHONE_LIKE and low >= 0 and not ps.has_decimals(flags):
            return "phone numbers"
        if flags & ps.EXCEEDS_FLOAT64:
            return "integers past 2^53"
        if count and profiles.is_id_or_binary[index] and is_id_name(candidate.name):
            return "id"
        profile = profiles.integers.get(index)
        if profile and (role := infer_role(candidate.name, profile, count, low, high)):
            return role
    profiles.raise_first_error(index)
    if not count and not candidate.source:
        if candidate.is_named:
            raise DataError(
                f"column {quote_text(candidate.name)} has no values to fit. Pass -x "
                f"{shell_quote(candidate.name)}."
            )
        return NO_VALUES
    is_in_norm = candidate.method.is_row_wise and not candidate.is_target
    return (
        FLAG
        if profiles.is_id_or_binary[index] and not (candidate.is_selected or is_in_norm)
        else None
    )


def _is_text(candidate: Candidate, profiles: ColumnProfiles, index: int, count: int) -> bool:
    """Whether a column holds categories or prose, rather than numbers with non-numeric cells."""
    text_count, mismatch_count = profiles.parse_stats[
        index, [ps.NON_NUMERIC_COUNT, ps.FORMAT_MISMATCH_COUNT]
    ].tolist()
    if not text_count or candidate.is_named:
        return False
    texts, has_decimals = (
        profiles.examples[NON_NUMERIC, index].texts,
        ps.has_decimals(profiles.get_flags(index)),
    )
    if find_suffixed_cells(texts, has_decimals):
        return False
    if not (number_count := count + mismatch_count):
        return True
    are_stray = text_count < MAX_STRAY_TEXT_FRACTION * (number_count + text_count)
    has_markers = profiles.has_single_text(index) or (has_decimals and are_markers(texts))
    return not (are_stray or has_markers or candidate.is_target)


def _reject_no_data_codes(
    label: str,
    candidates: Sequence[Candidate],
    profiles: ColumnProfiles,
    ranges: dict[int, tuple[float, float]],
) -> None:
    """`ranges` has the minimum and maximum of each candidate that is to be fitted."""
    names_by_code = dict[float, list[str]]()
    for index, (low, high) in ranges.items():
        if low <= HIGHEST_NEGATIVE_CODE or high >= LOWEST_POSITIVE_CODE:
            for code in profiles.extremes.find_codes(index, candidates[index].rules.not_na):
                names_by_code.setdefault(code.value, []).append(candidates[index].name)
    if not names_by_code:
        return
    values = list[str]()
    for code_value, names in names_by_code.items():
        text = format_code(code_value)
        # Where the value may be data in another column, the flag must not reach that column.
        is_unique = sum(low <= code_value <= high for low, high in ranges.values()) == len(names)
        values += [text] if is_unique else [shell_quote(f"{name}={text}") for name in names]
    locations = "; ".join(
        f"{format_code(code_value)} in {format_name_list(names, NOTICE_NAME_LIMIT)}"
        for code_value, names in names_by_code.items()
    )
    what, pronoun = (
        ("no-data codes", "them") if len(names_by_code) > 1 else ("a no-data code", "it")
    )
    na_flags, not_na_flags = (
        " ".join(f"{flag} {value}" for value in values) for flag in ("--na", "--not-na")
    )
    raise DataError(
        f"{label} seems to hold {what}: {locations}. Pass {na_flags} to treat {pronoun} as "
        f"missing, or {not_na_flags} to fit {pronoun} as data."
    )


def _reject_mixed_signs(name: str, labels_by_sign: dict[str, str]) -> None:
    if len(labels_by_sign) > 1:
        (first_sign, first_label), (sign, label), *_ = labels_by_sign.items()
        raise DataError(
            f"{label}, column {quote_text(name)} has the sign {sign}, but {first_label} has "
            f"{first_sign}. Convert the amounts to one unit, or pass -x {shell_quote(name)} to "
            "exclude the column."
        )
