const SVG = "http://www.w3.org/2000/svg";

/** SVG paths, in a view box of 20 by 20. */
const PATHS = {
  archive: "M3 4h14v3.5H3zM4.5 7.5V16h11V7.5M8 11h4",
  back: "M16 10H4M9 5l-5 5 5 5",
  book: "M10 5.5C8.5 4 6 3.5 2.5 4v11c3.5-.5 6 0 7.5 1.5 1.5-1.5 4-2 7.5-1.5V4C14 3.5 11.5 4 10 5.5v11",
  branch: "M6 3v14M6 13c0-4 8-2 8-7M14 3v3M11.5 5.5 14 3l2.5 2.5",
  chart: "M3 17h14M5.5 14V9M10 14V4M14.5 14v-3",
  check: "M4 10.5l4 4 8-9",
  chevron: "M8 5l5 5-5 5",
  clip: "M14.5 7v6a4.5 4.5 0 0 1-9 0V5.5a3 3 0 0 1 6 0V13a1.5 1.5 0 0 1-3 0V7",
  close: "M5 5l10 10M15 5 5 15",
  copy: "M9 7h6a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2zM4 12.5a2 2 0 0 1-1-1.5V5a2 2 0 0 1 2-2h6a2 2 0 0 1 1.5 1",
  down: "M10 4v12M5 11l5 5 5-5",
  download: "M10 3v10M6 9l4 4 4-4M4 17h12",
  edit: "M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  folder: "M2.5 4.5h5l2 2h8V16h-15z",
  inject: "M10 3v9M6.5 8.5 10 12l3.5-3.5M4 13v4h12v-4",
  layers: "M10 3l7 4-7 4-7-4zM3 12l7 4 7-4",
  leave: "M8 4H4v12h4M8 10h9M14 7l3 3-3 3",
  menu: "M3 5h14M3 10h14M3 15h14",
  more: "M4 10a.6.6 0 1 0 0-.01M9.4 10a.6.6 0 1 0 0-.01M14.8 10a.6.6 0 1 0 0-.01",
  pin: "M7 3h6M8 3v5l-3 4h10l-3-4V3M10 12v5.5",
  plus: "M10 4v12M4 10h12",
  reply: "M8 4 3 9l5 5M3 9h8a6 6 0 0 1 6 6v1",
  reset: "M4.2 8A6.2 6.2 0 1 1 4 11.5M3.5 4v4h4",
  sliders: "M3 6h6M13 6h4M3 14h3M10 14h7M9 6a2 2 0 1 0 0-.01M6 14a2 2 0 1 0 0-.01",
  stop: "M6 6h8v8H6z",
  tool: "M4 3.5h12a1.5 1.5 0 0 1 1.5 1.5v10a1.5 1.5 0 0 1-1.5 1.5H4A1.5 1.5 0 0 1 2.5 15V5A1.5 1.5 0 0 1 4 3.5zM6 7.5 8.5 10 6 12.5M11 12.5h3",
  trash: "M3.5 6h13M8 6V3.5h4V6M5.5 6l.5 11h8l.5-11",
  up: "M10 16V4M5 9l5-5 5 5",
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

/** Draws the icons that the page's markup names. */
export function drawNamedIcons() {
  for (const element of document.querySelectorAll("button")) {
    if (element.dataset.icon) element.prepend(icon(/** @type {keyof typeof PATHS} */ (element.dataset.icon)));
    if (element.ariaLabel) element.title = element.ariaLabel;
    // The header hides these labels where it is narrow.
    else if (element.closest(".bar")) element.title = element.textContent.trim();
  }
}
