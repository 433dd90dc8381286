"""Under `--bounds`, the stored `min` and `max` are not the extremes of the fitted data."""

import numpy as np
import pandas as pd

import normcli


def test_bounds_cause_no_false_positives(cli):
    train = pd.DataFrame(
        {
            "sparse": [17.0] * 190 + [200.0] * 10,
            "constant": [0.3, 0.1 + 0.2] * 100,
            "narrow": np.linspace(10, 12, 200),
            "exceeding": np.linspace(300, 400, 200),
        }
    )
    normcli.fit(train, method="minmax", bounds=(0, 255)).save(cli.directory / "p.json")
    cli.write("t.csv", train[:30].assign(narrow=np.linspace(10, 12, 30)).to_csv(index=False))
    cli("check", "p.json", "t.csv", "-x", "exceeding")
    cli.write("t.csv", train.assign(narrow=train.narrow + 50).to_csv(index=False))
    findings = cli("check", "p.json", "t.csv", "--json", status=3).json["findings"]
    assert [(f["column"], f["kind"], f["fitted"]) for f in findings] == [
        ("narrow", "shift", "mean 11"),
        ("exceeding", "outside", "0 to 255"),
    ]
