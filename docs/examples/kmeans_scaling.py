"""Why distances need scaling: k-means on four clusters, before and after a z-score.

Run it with `python docs/examples/kmeans_scaling.py`. It needs the `sklearn` extra.
"""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import normcli

rng = np.random.default_rng(0)
corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
cluster = np.repeat(np.arange(4), 100)
points = rng.normal(corners[cluster], 0.2)

# As if y were in metres and x in centimetres: y now adds almost nothing to a distance.
raw = pd.DataFrame({"x": points[:, 0], "y": points[:, 1] / 100})
normalized = normcli.fit(raw, method="zscore").apply(raw)

print("Agreement with the true clusters (adjusted Rand index; 1 is perfect)")
for name, table in [("raw", raw), ("zscore", normalized)]:
    found = KMeans(n_clusters=4, n_init=10, random_state=0).fit_predict(table)
    print(f"{name:8}{adjusted_rand_score(cluster, found):.2f}")
