#pragma once

#include <string_view>

// What report.html carries in place of outside files.
namespace dew {

constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1a202b; --faint: #5f6b7c;
  --rule: #e2e6ec; --good: #12793f; --busy: #1f63d6; --wary: #935b00; --bad: #c22a2a;
  --c0: #2f6fde; --c1: #e0700f; --c2: #11966a; --c3: #c53d8c; --c4: #7b55d6; --c5: #0e93ad; --c6: #a58a00;
  --c7: #6b7686; }
@media (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191d25; --ink: #e5e9f0; --faint: #97a2b3; --rule: #2b323e;
    --good: #53cf8b; --busy: #77a9ff; --wary: #eeb650; --bad: #ff8080;
    --c0: #65a0ff; --c1: #ffa24d; --c2: #3fcf9c; --c3: #f27dbd; --c4: #ae92ff; --c5: #4cc9e0; --c6: #d9c34a;
    --c7: #a3adbd; } }
* { box-sizing: border-box; }
body { margin: 0 auto; max-width: 1280px; padding: 28px clamp(12px, 3vw, 32px) 48px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 14px; margin-bottom: 18px; }
header p { flex-basis: 100%; margin: 0; }
h1 { margin: 0; font-size: 26px; letter-spacing: -.01em; }
h2 { margin: 32px 0 10px; font-size: 17px; }
h3 { margin: 0; font-size: 14px; }
small, .note, dt, th { color: var(--faint); font-weight: 400; }
small, .note { font-size: 12px; }
pre, code { font: 12.5px/1.5 ui-monospace, SFMono-Regular, Menlo, Consolas, "DejaVu Sans Mono", monospace; }
.card { min-width: 0; margin: 0; padding: 14px 16px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 10px; }
.status { --tone: var(--wary); padding: 2px 10px; border: 1px solid; border-radius: 99px; color: var(--tone);
  font-size: 12px; font-weight: 600; white-space: nowrap; }
.status[data-status=finished] { --tone: var(--good); }
.status[data-status=running] { --tone: var(--busy); }
.status[data-status=failed] { --tone: var(--bad); }
.warning { margin-bottom: 12px; border-color: var(--wary); }
.tiles, .charts, .columns { display: grid; gap: 12px; margin: 0 0 12px; }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.tiles dd { margin: 0; font-size: 24px; font-weight: 600; line-height: 1.35; }
.tiles small { display: block; }
.charts, .columns { grid-template-columns: repeat(auto-fill, minmax(min(330px, 100%), 1fr)); }
.charts.large { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); }
figure { display: flex; flex-direction: column; justify-content: space-between; }
figcaption, figcaption ul { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 14px; }
figcaption { justify-content: space-between; }
figcaption ul { margin: 0; padding: 0; list-style: none; color: var(--faint); font-size: 12px; }
figcaption b { color: var(--ink); font-weight: 600; }
.c0 { --c: var(--c0); } .c1 { --c: var(--c1); } .c2 { --c: var(--c2); } .c3 { --c: var(--c3); }
.c4 { --c: var(--c4); } .c5 { --c: var(--c5); } .c6 { --c: var(--c6); } .c7 { --c: var(--c7); }
.swatch { display: inline-block; width: 13px; margin-right: 6px; border-top: 3px solid var(--c);
  vertical-align: middle; }
.swatch.dashed { border-top-style: dotted; }
.plot { position: relative; height: 150px; margin: 16px 10px 20px 44px;
  border-bottom: 1px solid var(--faint); }
.large .plot { height: 250px; }
.plot svg { position: absolute; width: 100%; height: 100%; overflow: visible; }
.plot path { fill: none; stroke: var(--c); stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.plot .grid { stroke: var(--rule); shape-rendering: crispEdges; }
.plot .line { stroke-width: 1.6; }
.plot .dashed .line { stroke-dasharray: 5 3; }
.plot .band { fill: var(--c); fill-opacity: .16; stroke-opacity: .45; stroke-width: .6; }
.plot .dots, .plot .marker { stroke-width: 5; stroke-linecap: round; }
.plot .marker { stroke-width: 9; }
.plot .resume { stroke: var(--faint); stroke-dasharray: 1 4; stroke-linecap: round; }
.x, .y { position: absolute; color: var(--faint); font-size: 11px; white-space: nowrap; }
.x { top: calc(100% + 5px); transform: translateX(-50%); }
.y { right: calc(100% + 7px); transform: translateY(-50%); }
.tip { position: fixed; z-index: 1; max-width: 96vw; padding: 6px 10px; font-size: 12px; pointer-events: none;
  box-shadow: 0 4px 16px #0003; }
.tip td { padding: 1px 10px 1px 0; border: 0; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 18px 6px 0; text-align: left; vertical-align: top; overflow-wrap: break-word; }
tr + tr > * { border-top: 1px solid var(--rule); }
tr > :last-child { padding-right: 0; }
.launches code { display: block; min-width: 320px; }
.scores td, .scores th, .launches td:not(:last-child) { white-space: nowrap; }
.settings { columns: 290px; column-gap: 12px; }
.settings .card { margin-bottom: 12px; break-inside: avoid; }
.settings td { padding-block: 3px; font-size: 13px; }
.settings td:first-child { color: var(--faint); }
.settings td:last-child { text-align: right; overflow-wrap: anywhere; }
details { margin-bottom: 4px; }
details:not([open]) { display: inline-block; margin-right: 18px; }
summary { padding: 4px 0 8px; color: var(--faint); cursor: pointer; }
pre { white-space: pre-wrap; unicode-bidi: plaintext; }
pre b { color: var(--busy); }
.sheet { grid-column: span 2; }
.sheet img { display: block; width: 100%; margin-bottom: 6px; image-rendering: pixelated; }
.confusion { margin-bottom: 12px; }
.confusion th, .confusion td { padding: 6px 10px; text-align: right; white-space: nowrap; }
.confusion td { background: color-mix(in srgb, var(--c) var(--shade), transparent); }
)css";

/// Shows the values under the pointer. It puts names into the page only as text.
constexpr std::string_view kPageScript = R"js(
const tip = document.createElement("div");
tip.className = "tip card";
for (const plot of document.querySelectorAll(".plot")) {
  const lines = [...plot.querySelectorAll("g")].map(group => ({
    group,
    marker: group.appendChild(document.createElementNS(group.namespaceURI, "path")),
    readings: group.dataset.readings.split(";").map(reading => reading.split(",")),
  }));
  plot.onpointermove = plot.onpointerdown = event => {
    const box = plot.getBoundingClientRect();
    const place = 1000 * (event.clientX - box.left) / box.width;
    const nearer = (a, b) => Math.abs(b[0] - place) < Math.abs(a[0] - place) ? b : a;
    const table = document.createElement("table");
    for (const {group, marker, readings} of lines) {
      const [x, y, steps, value] = readings.reduce(nearer);
      marker.setAttribute("class", "marker");
      marker.setAttribute("d", `M${x} ${y}h0`);
      const swatch = document.createElement("i");
      swatch.className = `swatch ${group.getAttribute("class")}`;
      const row = table.insertRow();
      row.insertCell().append(swatch, group.dataset.name);
      row.insertCell().appendChild(document.createElement("b")).append(value);
      row.insertCell().appendChild(document.createElement("small")).append(`step ${steps}`);
    }
    tip.replaceChildren(table);
    tip.style.left = 0;
    document.body.append(tip);
    const within = (at, size, room) => `${Math.max(4, at + size + 24 < room ? at + 14 : at - size - 14)}px`;
    tip.style.top = within(event.clientY, tip.offsetHeight, innerHeight);
    tip.style.left = within(event.clientX, tip.offsetWidth, innerWidth);
  };
  plot.onpointerleave = () => {
    tip.remove();
    for (const {marker} of lines) marker.removeAttribute("d");
  };
}
)js";

}  // namespace dew
