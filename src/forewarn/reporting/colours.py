"""The colours of every chart."""

BLUE, RED, GREY, AMBER, GREEN, INK = "#1f5fa8", "#c0392b", "#8a939c", "#e08a00", "#2e8b57", "#1d2730"
