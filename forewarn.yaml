# This repository is itself a small plant, with one simulated compressor. `make example` runs it through DVC.
plant: Example works
simulated: true
machines:
  compressor-1:
    source: {url: "data/*.csv"}
    every: 1min
    running_when: {sensor: motor_current, above: 20}
    sensors:
      BOV: {min: 0, max: 100}
      IGV: {min: 0, max: 100}
    detectors:
      leak:
        kind: blow_off
        horizon: 5
        candidates: [aldnet, trees]
        correlation: {threshold: 0.95}
        false_warnings_per_day: 2
