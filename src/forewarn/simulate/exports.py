"""Writing simulated machines' files, as their historians would.

`python -m forewarn.simulate.exports DIR` writes the compressor's: the example data that `data.dvc` pins.
"""

import gzip
import sys
from pathlib import Path

import pandas as pd

from forewarn.simulate.compressor import compressor

DEMO_DAYS = 35


def write_daily(table: pd.DataFrame, folder: Path, suffix: str = ".csv") -> None:
    """One file a day, named by its date."""
    folder.mkdir(parents=True, exist_ok=True)
    for day, rows in table.groupby(table["timestamp"].dt.normalize()):
        path = folder / f"{day:%Y-%m-%d}{suffix}"
        if suffix == ".parquet":
            rows.to_parquet(path, index=False)
        else:
            content = rows.to_csv(index=False, lineterminator="\n", date_format="%Y-%m-%d %H:%M:%S").encode()
            path.write_bytes(gzip.compress(content, 3, mtime=0) if suffix.endswith(".gz") else content)


if __name__ == "__main__":
    write_daily(compressor(DEMO_DAYS), Path(sys.argv[1]))
