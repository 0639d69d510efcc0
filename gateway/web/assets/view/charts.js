// Charts as inline SVG. Widths are percentages, so that text keeps its size. Colours come from charts.css.

import { h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const PLOT = { top: 10, height: 190, labels: 24 };
const GRID_LINES = 4;
/** How many series have a colour of their own. The rest share one. */
export const COLOURS = 6;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {number} index */
export const seriesStyle = (index) => `series-${Math.min(index, COLOURS)}`;

/**
 * A bar beside a figure that says the same in words.
 * @param {number} part From 0 to 1.
 * @param {string} style
 */
export function bar(part, style) {
  const filled = svg("rect", { class: style, width: `${100 * Math.min(part || 0, 1)}%`, height: "100%" });
  return svg("svg", { class: "share-bar", "aria-hidden": "true" }, filled);
}

/** The smallest of 1, 2 and 5 times a power of ten that is not below `least`. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {object} chart
 * @param {string} chart.label What it shows, for those who cannot see it.
 * @param {string[]} chart.series
 * @param {{name: string, tick: string, values: number[]}[]} chart.columns With a value for each series.
 * @param {(value: number) => string} chart.format
 */
export function stackedColumns({ label, series, columns, format }) {
  const highest = Math.max(...columns.map(({ values }) => values.reduce((sum, value) => sum + value, 0)));
  const step = roundStep((highest || 1) / GRID_LINES);
  const lines = Math.max(1, Math.ceil(highest / step));
  const yOf = (/** @type {number} */ value) => PLOT.top + PLOT.height * (1 - value / (step * lines));
  const grid = Array.from({ length: lines + 1 }, (_, line) => {
    const y = yOf(line * step);
    return svg(
      "g",
      {},
      svg("line", { x2: "100%", y1: y, y2: y }),
      svg("text", { class: "y", x: -8, y }, format(line * step)),
    );
  });
  const width = 100 / columns.length;
  const stacks = columns.map(({ name, tick, values }, place) => {
    let below = 0;
    const parts = values.flatMap((value, index) => {
      if (!value) return [];
      const [bottom, y] = [yOf(below), yOf((below += value))];
      const box = { x: `${(place + 0.15) * width}%`, width: `${0.7 * width}%`, y, height: bottom - y };
      return svg(
        "rect",
        { class: seriesStyle(index), ...box },
        svg("title", {}, `${name}, ${series[index]}: ${format(value)}`),
      );
    });
    const at = { class: "x", x: `${(place + 0.5) * width}%`, y: PLOT.top + PLOT.height + PLOT.labels - 6 };
    return svg("g", {}, ...parts, svg("text", at, tick));
  });
  const size = { width: "100%", height: PLOT.top + PLOT.height + PLOT.labels };
  const keys = series.map((name, index) => h("li", {}, h("span", { class: seriesStyle(index) }), name));
  const plot = svg(
    "svg",
    { ...size, role: "img", "aria-label": label },
    ...grid,
    svg("g", { class: "stacks" }, ...stacks),
  );
  return h("figure", { class: "chart" }, plot, h("ul", { class: "legend" }, ...keys));
}
