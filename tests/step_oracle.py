"""The fixed sequence (missing values, clamp, method, fill), written with NumPy and pandas alone."""

import numpy as np
import pandas as pd


def fit_formula(method, values, weights):
    """Return the forward function of `method`, fitted on 1-D `values`."""
    if method == "log1p":
        standardize = fit_formula("zscore", np.log1p(values), weights)
        return lambda x: standardize(np.log1p(x))
    mean = np.average(values, weights=weights)
    center, scale = {
        "zscore": (mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))),
        "minmax": (values.min(), np.ptp(values)),
        "robust": (np.median(values), np.subtract(*np.percentile(values, [75, 25]))),
    }[method]
    return lambda x: (x - center) / scale


def transform_pool(train, test, weights, method, fill=None, clip=False, winsorize=None):
    """`train` and `test` are (rows, columns) arrays whose columns share one fit."""
    is_observed = ~np.isnan(train)
    values = train[is_observed]
    weights = np.broadcast_to(weights[:, None], train.shape)[is_observed]
    if clip:
        test = np.clip(test, values.min(), values.max())
    if winsorize:
        limits = np.percentile(values, winsorize)
        values, test = np.clip(values, *limits), np.clip(test, *limits)
    if fill is not None:
        statistics = {"mean": np.average(values, weights=weights), "median": np.median(values)}
        test = np.where(np.isnan(test), statistics.get(fill, fill), test)
    return fit_formula(method, values, weights)(test)


def transform_table(train, test, names, *, by=None, shared=False, weights=None, **settings):
    """Return `test[names]`, normalized with a fit on `train`."""
    train = train[train[weights] > 0] if weights else train
    result = pd.DataFrame(np.nan, test.index, names)
    for key in test[by].unique() if by else [None]:
        fitted, rows = (table[table[by] == key] if by else table for table in (train, test))
        row_weights = fitted[weights].to_numpy() if weights else np.ones(len(fitted))
        for pool in [names] if shared else [[name] for name in names]:
            arrays = fitted[pool].to_numpy(), rows[pool].to_numpy()
            result.loc[rows.index, pool] = transform_pool(*arrays, row_weights, **settings)
    return result
