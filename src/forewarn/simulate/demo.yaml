# A simulated plant. Nothing in it was measured on a real machine.
plant: Riverside works
simulated: true
timezone: "+01:00"
price_per_kwh: 0.18
email:
  to: [reliability@example.com]  # with no `smtp`, mail goes to reports/outbox/
machines:
  compressor-1:
    source: {url: "exports/compressor-1/*.csv"}
    every: 1min
    running_when: {sensor: motor_current, above: 20}
    sensors:
      BOV: {min: 0, max: 100}
      IGV: {min: 0, max: 100}
    detectors:
      leak: {kind: blow_off, bov: BOV, igv: IGV, horizon: 5, power: 200}
  embosser:
    source: {url: "exports/embosser/*.csv.gz", layout: long}
    every: 1s
    detectors:
      jam: {kind: fault_codes, column: alarm, codes: [2509, 2556, 2557, 2558, 2559], horizon: 10}
