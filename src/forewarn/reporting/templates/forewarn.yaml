# Mend what is wrong here, then run `forewarn check`.
plant: {{ plant | quoted }}
timezone: UTC  # of timestamps without an offset: Europe/Berlin, or "+01:00" for a clock with no summer time
schedule: "0 2 * * *"
# email:  # without `smtp`, mail goes to reports/outbox/
#   to: [reliability@example.com]
#   smtp: smtp://mail.example.com:587
machines:
  {{ machine }}:
    source:
      url: {{ url | quoted }}
      time: {{ (survey.time if survey.time | length > 1 else survey.time[0]) | quoted }}
{% if survey.long %}
      layout: long  # a record for each change
      name: {{ survey.long[0] | quoted }}
      value: {{ survey.long[1] | quoted }}
{% endif %}
{% for doubt in survey.doubts %}
      # {{ doubt.split() | join(" ") }}
{% endfor %}
    every: {{ (survey.every / 1e9) | seconds | replace(" ", "") }}
    # running_when: {sensor: motor_current, above: 60}  # other rows are not learned from or warned on
    detectors:
{% set roles = survey.roles %}
{% if "bov" in roles %}
      leak:
        kind: blow_off
        bov: {{ roles.bov | quoted }}
        {{ "igv: " ~ roles.igv | quoted if "igv" in roles else "rule: any_open" }}
        horizon: 5  # steps of `every`, or a duration
{% endif %}
{% set common = survey.codes.most_common(12) %}
{% set enough = common | selectattr(1, "ge", 10) | map("first") | list %}
{% if common %}
      # Starts of each code in the files that were read: {% for code, count in common %}{{ code | quoted }} {{ count }}{{ ", " if not loop.last }}{% endfor %}

      alarm:
        kind: fault_codes
        column: {{ roles.alarm | quoted }}
        codes: [{% for code in (enough or [common[0][0]])[:4] %}{{ code | code }}{{ ", " if not loop.last }}{% endfor %}]  # a model each; list those that cost you
        horizon: 10  # how far ahead to warn: steps of `every`, or a duration
{% endif %}
{% if ("flow" in roles or "pressure" in roles) and ("cycle" in roles or "label" in roles) and survey.every <= 1e9 %}
      seals:
        kind: cycle_leak
{% for role in ["flow", "pressure", "label", "cycle"] if role in roles %}
        {{ role }}: {{ roles[role] | quoted }}
{% endfor %}
{% if "cycle" not in roles %}
        period: 4s  # a guess: set it to roughly how long one cycle takes
{% endif %}
{% if "label" not in roles %}
        healthy: {from: 2026-01-01, to: 2026-01-08}  # a guess: set it to a time without leaks
{% endif %}
{% endif %}
      # Others look like this:
      # air: {kind: blow_off, bov: BOV, igv: IGV, horizon: 5}
      # jam: {kind: fault_codes, column: alarm, codes: [2509, 2556], horizon: 10}
      # cylinders: {kind: cycle_leak, flow: flow, pressure: pressure, label: leak, period: 4s}
