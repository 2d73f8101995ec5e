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
  compressor-2:  # it has no alarm history. Its drive-end bearing begins to wear on the last day
    source: {url: "exports/compressor-2/*.csv"}
    every: 1min
    running_when: {sensor: motor_current, above: 20}
    detectors:
      health: {kind: anomaly}
  embosser:
    source: {url: "exports/embosser/*.csv.gz", layout: long}
    every: 1s
    detectors:
      jam:
        kind: fault_codes
        column: alarm
        codes: [2509, 2556, 2557, 2558, 2559]  # 2558 comes without any sign, so it should end as no_skill
        horizon: 10
        false_warnings_per_day: 6  # about as often as its commonest jam builds up and then does not come
  press:
    source: {url: "exports/press/*.parquet"}
    every: 10ms
    detectors:
      seals:
        kind: cycle_leak
        flow: flow
        pressure: pressure
        label: leak
        period: 4s
        classes:
          cylinder1-5: {cylinder: 1, leak: 5}
          cylinder1-15: {cylinder: 1, leak: 15}
          cylinder1-25: {cylinder: 1, leak: 25}
          cylinder1-35: {cylinder: 1, leak: 35}
          cylinder2-5: {cylinder: 2, leak: 5}
          cylinder2-15: {cylinder: 2, leak: 15}
          cylinder2-25: {cylinder: 2, leak: 25}
          cylinder2-35: {cylinder: 2, leak: 35}
