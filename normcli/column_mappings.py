"""Resolves the selectors of `--map COLS=FITTED`, for a fit and for a transform."""

from collections.abc import Sequence

from normcli.column_names import Assignment, ColumnIndex
from normcli.errors import UsageError
from normcli.messages import pluralize, quote_text, shell_quote


def resolve_mappings(
    mappings: Sequence[Assignment[str]], inputs: ColumnIndex, fitted: ColumnIndex
) -> dict[str, str]:
    """Return the name in `fitted` that each mapped name in `inputs` takes its parameters from."""
    sources_by_name = dict[str, str]()
    for selector, source_selector in mappings:
        names = list(inputs.select([selector or ""], "--map"))
        sources = list(fitted.select([source_selector], "--map"))
        fitted_sources, items = set(sources), fitted.find_item_names(source_selector)
        if items and len(names) % len(items) == 0:  # by position, including any that is not fitted
            sources = items * (len(names) // len(items))
        if len(sources) not in (1, len(names)):
            raise UsageError(
                f"--map {shell_quote(f'{selector}={source_selector}')} pairs "
                f"{pluralize(len(names), 'column')} with {len(sources)} fitted ones."
            )
        for name, source in zip(names, sources * len(names), strict=False):
            if source in fitted_sources and sources_by_name.setdefault(name, source) != source:
                raise UsageError(f"--map gives {quote_text(name)} the parameters of two columns.")
    return sources_by_name
