// Draws each chart from the JSON inside it. All the charts of a page keep the same range.
const charts = [...document.querySelectorAll(".chart")];
const period = document.querySelector("form.period");
const isTouch = matchMedia("(pointer: coarse)").matches;  // there, dragging must scroll the page

function follow(chart) {
  const range = chart.layout.xaxis.range;
  if (period) {  // the server has readings that a long period leaves out
    const address = new URL(location);
    ["from", "to"].forEach((name, end) => {
      const time = range[end].length > 10 ? range[end] : `${range[end]} 00:00`;
      address.searchParams.set(name, time + period.dataset.offset);
    });
    location.assign(address);
    return;
  }
  for (const other of charts) {
    if (String(other.layout.xaxis.range) !== String(range)) Plotly.relayout(other, {"xaxis.range": [...range]});
  }
}

for (const chart of charts) {
  const {data, layout} = JSON.parse(chart.querySelector("script").textContent);
  const config = {responsive: true, displayModeBar: false, showTips: false, doubleClick: period ? false : "reset"};
  Plotly.newPlot(chart, data, {...layout, dragmode: isTouch ? false : "zoom"}, config);
  chart.on("plotly_relayout", change => "xaxis.range[0]" in change && follow(chart));
  chart.on("plotly_doubleclick", () => follow(chart));
}
