"""The peers' features. They are apart from `plain.py`, so that the LightGBM script does not import PyTorch."""

import pandas as pd


def rolling_features(table, windows=(5, 30, 100)):
    statistics = [each for width in windows for each in (table.rolling(width).mean(), table.rolling(width).std())]
    changes = [table.diff(width) for width in (1, *windows)]
    return pd.concat([table, *statistics, *changes], axis=1).to_numpy("float32")
