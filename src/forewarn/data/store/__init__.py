"""A machine's data from arrival to snapshot: originals, clean Parquet, and its versions in DVC."""
