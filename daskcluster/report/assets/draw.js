// Each chart holds its figure as JSON. The buttons are listed so that none can send data anywhere.
const config = {
  responsive: true,
  displaylogo: false,
  typesetMath: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};
for (const source of document.querySelectorAll("script.figure")) {
  const { data, layout } = JSON.parse(source.textContent);
  Plotly.newPlot(source.previousElementSibling, data, layout, config);
}
