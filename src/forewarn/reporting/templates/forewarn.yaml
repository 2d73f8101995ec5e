# Mend what is wrong here, then run `forewarn check`.
plant: {{ plant | quoted }}
timezone: UTC  # of timestamps without an offset: Europe/Berlin, or "+01:00" for a clock with no summer time
schedule: "0 2 * * *"
# email:  # without `smtp`, mail goes to reports/outbox/
#   to: [reliability@example.com]
#   smtp: smtp://mail.example.com:587
machines:
{% for machine, where in machines.items() %}
  {{ machine if machine[0].isalpha() and machine | lower not in ["true", "false", "null"] else machine | quoted }}:
    source:
      url: {{ url | quoted }}
{% if query %}
      query: {{ query | quoted }}
{% endif %}
{% for key, value in found.source.items() %}
      {{ key }}: {{ value | quoted }}
{% endfor %}
{% if where %}
      where: {{ where | quoted }}
{% endif %}
{% for doubt in found.doubts %}
      # {{ doubt.split() | join(" ") }}
{% endfor %}
    every: {{ (found.every / 1e9) | seconds | replace(" ", "") }}
{% if found.ignore %}
    ignore: {{ found.ignore | quoted }}
{% endif %}
{% if found.ranges %}
    # expectations:  # on_failure is report, blank or set_aside
{% for name, (low, high) in (found.ranges.items() | list)[:2] %}
    #   - {expect: column_values_to_not_be_null, column: {{ name | quoted }}, mostly: 0.9}
    #   - {expect: column_median_to_be_between, column: {{ name | quoted }}, min_value: {{ low }}, max_value: {{ high }}}
{% endfor %}
{% endif %}
    # running_when: {sensor: motor_current, above: 60}  # other rows are not learned from or warned on
    detectors:
{% set roles = found.roles %}
{% if "bov" in roles %}
      leak:
        kind: blow_off
        bov: {{ roles.bov | quoted }}
        {{ "igv: " ~ roles.igv | quoted if "igv" in roles else "rule: any_open" }}
        horizon: 5  # steps of `every`, or a duration
{% endif %}
{% set common = found.codes.most_common(12) %}
{% set enough = common | selectattr(1, "ge", 10) | map("first") | list %}
{% if common %}
      # Starts of each code in the files that were read: {% for code, count in common %}{{ code | quoted }} {{ count }}{{ ", " if not loop.last }}{% endfor %}

      alarm:
        kind: fault_codes
        column: {{ roles.alarm | quoted }}
        codes: [{% for code in (enough or [common[0][0]])[:4] %}{{ code | code }}{{ ", " if not loop.last }}{% endfor %}]  # a model each; list those that cost you
        horizon: 10  # how far ahead to warn: steps of `every`, or a duration
{% endif %}
{% if ("flow" in roles or "pressure" in roles) and ("cycle" in roles or "label" in roles) and found.every <= 1e9 %}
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
      health: {kind: anomaly}  # learns the normal running. If much of the history is bad, set `healthy`
{% if loop.last %}
      # Others look like this:
      # air: {kind: blow_off, bov: BOV, igv: IGV, horizon: 5}
      # jam: {kind: fault_codes, column: alarm, codes: [2509, 2556], horizon: 10}
      # cylinders: {kind: cycle_leak, flow: flow, pressure: pressure, label: leak, period: 4s}
{% endif %}
{% endfor %}
