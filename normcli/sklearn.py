"""normcli as a scikit-learn transformer. It needs the `sklearn` extra."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from normcli import api
from normcli.column_settings import get_indicator_name
from normcli.config import load_config
from normcli.errors import UsageError
from normcli.formats.memory.reader import format_column_label
from normcli.methods.registry import METHOD_OPTIONS

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "normcli.sklearn needs scikit-learn. Run: pip install 'normcli[sklearn]'"
    ) from error

_WEIGHT_COLUMN = "<sample_weight>"

type _Input = pd.DataFrame | ArrayLike
type _Output = pd.DataFrame | np.ndarray


class TableScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Takes the options of `normcli.fit` and `Params.apply`. `params_` holds the fit.

    In a DataFrame it chooses columns as `fit` does, and passes the others through. In an array it
    takes every column, and names them x0, x1, ...
    """

    @api.declare_method_options
    def __init__(
        self,
        method: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        columns: api.Selectors = None,
        exclude: api.Selectors = None,
        na: api.Assignments = None,
        not_na: api.Assignments = None,
        by: api.Selectors = None,
        shared: bool = False,
        target: api.Selectors = None,
        fill: api.Assignments = None,
        missing_indicator: bool = False,
        winsorize: tuple[float, float] | None = None,
        weights: str | None = None,
        where: str | Sequence[str] | None = None,
        map: Mapping[str, str] | api.Selectors = None,
        config: api.Location | None = None,
        clip: bool = False,
        unseen: Literal["error", "global"] = "error",
        force: bool = False,
        threads: int | None = None,
        **method_options: object,
    ) -> None:
        api.validate_method_options(method_options, "TableScaler")
        self.method = method
        self.columns = columns
        self.exclude = exclude
        self.na = na
        self.not_na = not_na
        self.by = by
        self.shared = shared
        self.target = target
        self.fill = fill
        self.missing_indicator = missing_indicator
        self.winsorize = winsorize
        self.weights = weights
        self.where = where
        self.map = map
        self.config = config
        self.clip = clip
        self.unseen = unseen
        self.force = force
        self.threads = threads
        for name in METHOD_OPTIONS:
            setattr(self, name, method_options.get(name))

    def __setstate__(self, state: dict[str, object]) -> None:
        """An option that is newer than the pickle takes its default."""
        super().__setstate__(vars(TableScaler()) | state)

    def fit(self, X: _Input, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        options, frame = self.get_params(), self._validate_input(X, reset=True)
        del options["unseen"], options["force"]
        for key in ("shared", "missing_indicator", "clip"):  # False must not override the config
            options[key] = options[key] or None
        has_columns = self.columns is not None or "columns" in load_config(self.config).keywords
        if not has_columns and not isinstance(X, pd.DataFrame):
            options["columns"] = "*"
        if sample_weight is None:
            self.params_ = api.fit(frame, **options)
            return self
        if self.weights is not None:
            raise UsageError("sample_weight contradicts weights. Pass one of them.")
        weights = np.asarray(sample_weight, float)
        if weights.shape not in ((), (len(frame),)):
            raise UsageError(f"sample_weight has the shape {weights.shape}, not ({len(frame)},).")
        # The weights are a temporary column, which the params must not expect in later input.
        name, frame = _WEIGHT_COLUMN, frame.copy(deep=False)
        frame.insert(len(frame.columns), name, weights)
        options["weights"] = format_column_label(frame.columns[-1])
        params = api.fit(frame, **options)
        self.params_ = replace(
            params,
            input_names=params.input_names[:-1],
            left_out={k: v for k, v in params.left_out.items() if k != params.weights},
            input_types={k: v for k, v in params.input_types.items() if k != params.weights},
            weights="sample_weight",
        )
        return self

    def transform(self, X: _Input) -> _Output:
        check_is_fitted(self)
        frame = self._validate_input(X, reset=False)
        # The stored setting spares targets. A scaler from an old pickle has neither.
        columns = self.params_.all_columns.values()
        is_stored = any(column.settings.clip or column.is_target for column in columns)
        clip = None if is_stored and (self.clip or self.config) else self.clip
        result = self.params_.apply(frame, clip=clip, **self._get_run_options())
        return self._convert_output(result, X)

    def inverse_transform(self, X: _Input) -> _Output:
        """Predictions are never clipped. The last columns of `X` may be missing indicators."""
        check_is_fitted(self)
        names, width = self.params_.indicator_names, self.n_features_in_
        if names and np.shape(X)[1:] == (width + len(names),):
            table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
            values = table.iloc[:, :width]
            frame = self._validate_input(values if table is X else values.to_numpy(), reset=False)
            frame = pd.concat([frame, table.iloc[:, width:].set_axis(names, axis=1)], axis=1)
        else:
            frame = self._validate_input(X, reset=False)
        return self._convert_output(self.params_.invert(frame, **self._get_run_options()), X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        names = super().get_feature_names_out(input_features)
        given = dict(zip(self.params_.input_names, names, strict=True))
        columns = self.params_.all_columns.values()
        marked = [column.name for column in columns if column.settings.missing_indicator]
        return np.array([*names, *(get_indicator_name(given.get(n, n)) for n in marked)], object)

    def _get_run_options(self) -> dict[str, Any]:
        return {"unseen": self.unseen, "force": self.force, "threads": self.threads}

    def _convert_output(self, result: pd.DataFrame, X: _Input) -> _Output:
        """Return `result` as the same kind of object as `X`, and with its labels."""
        if not isinstance(X, pd.DataFrame):
            floats = [dtype for dtype in result.dtypes if dtype != np.int8]
            return result.to_numpy(np.result_type(*floats), copy=True)  # pandas' are read-only
        labels = X.columns[: self.n_features_in_]
        appended = result.columns[self.n_features_in_ :]
        return result.set_axis(labels.append(appended) if len(appended) else labels, axis=1)

    def _validate_input(self, X: _Input, reset: bool) -> pd.DataFrame:
        """Return `X` as a DataFrame. scikit-learn requires the fitted columns in their order."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X if reset else X.set_axis(self.params_.input_names, axis=1)
        dtypes = (np.float64, np.float32)
        values = validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan")
        names = [f"x{n}" for n in range(values.shape[1])] if reset else self.params_.input_names
        return pd.DataFrame(values, columns=names, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
