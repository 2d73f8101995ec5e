stages:
  label:
    desc: Ingest, validate and snapshot the files, and write the labelled table.
    cmd:
      - forewarn ingest
      - forewarn export compressor-1 results/table.parquet
    deps: [data]
    params:
      - forewarn.yaml: [machines.compressor-1]
    outs: [results/table.parquet]
  train:
    desc: The rest of the night. The metrics are the challenger's.
    cmd:
      - forewarn run
      - forewarn metrics compressor-1.leak results/metrics.json --version challenger
    deps: [results/table.parquet]
    params:
      - forewarn.yaml: [machines.compressor-1.detectors.leak]
    metrics:
      - results/metrics.json: {cache: false}
  score:
    desc: The challenger's scores on the last day.
    cmd: forewarn score compressor-1.leak results/scores.csv --version challenger --since 2026-04-05
    deps: [results/metrics.json]
    outs: [results/scores.csv]
plots:
  - results/scores.csv: {x: step, y: [probability, uncertainty], title: "The last day (simulated data)"}
