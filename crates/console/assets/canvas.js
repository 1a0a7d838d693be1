// Tk's canvas, as SVG.

import { reconcileChildren, formatColor, createElement, setFont, setSize, parseVariant } from "./dom.js";

function createSvgElement(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

const toPoints = (numbers) => numbers.flatMap((x, index) => (index % 2 ? [] : [[x, numbers[index + 1] ?? 0]]));
const getMidpoint = ([x1, y1], [x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];

/** Returns SVG path data. A smooth path uses `points` as control points and passes through their midpoints. */
function buildPathData(points, isSmooth, isClosed) {
  if (!isSmooth || points.length < 3) return `M${points.join("L")}${isClosed ? "Z" : ""}`;
  const buildCurve = (point, index) => `Q${point} ${getMidpoint(point, points[(index + 1) % points.length])}`;
  if (isClosed) return `M${getMidpoint(points.at(-1), points[0])}${points.map(buildCurve).join("")}Z`;
  return `M${points[0]}${points.map(buildCurve).slice(1, -2).join("")}Q${points.at(-2)} ${points.at(-1)}`;
}

function createArrowhead([x, y], [fromX, fromY], { stroke, width }) {
  const angle = (Math.atan2(y - fromY, x - fromX) * 180) / Math.PI;
  const [half, length] = [3 + width / 2, 9 + width];
  const d = `M${width},0L${-length},${half}V${-half}Z`;
  return createSvgElement("path", { d, transform: `translate(${x},${y}) rotate(${angle})`, fill: formatColor(stroke) || "none", stroke: "none" });
}

function buildArcData([[left, top], [right, bottom]], { start, extent, has_chord, has_radii }) {
  const [x, y] = getMidpoint([left, top], [right, bottom]);
  const radii = [Math.abs(right - left) / 2, Math.abs(bottom - top) / 2];
  const getPointAtAngle = (degrees) => [x + radii[0] * Math.cos((degrees * Math.PI) / 180), y - radii[1] * Math.sin((degrees * Math.PI) / 180)];
  const sweepDegrees = Math.max(-360, Math.min(extent, 360));
  const halfArcs = [sweepDegrees / 2, sweepDegrees].map((degrees) => `A${radii} 0 0 ${Number(sweepDegrees < 0)} ${getPointAtAngle(start + degrees)}`);
  return `M${getPointAtAngle(start)}${halfArcs.join("")}${has_radii ? `L${x},${y}Z` : has_chord ? "Z" : ""}`;
}

function createText([[x, y]], { text, font, anchor: [horizontalAnchor, verticalAnchor], angle }) {
  const element = createSvgElement("text", {
    transform: `translate(${x},${y}) rotate(${-angle})`,
    "text-anchor": { start: "start", end: "end" }[horizontalAnchor] ?? "middle",
  });
  const lines = text.split("\n");
  const linesAboveAnchor = lines.length * ({ start: 0, end: 1 }[verticalAnchor] ?? 0.5);
  lines.forEach((line, index) => element.appendChild(createSvgElement("tspan", { x: 0, y: `${1.2 * (index - linesAboveAnchor) + 0.95}em` })).append(line));
  setFont(element, font);
  return element;
}

function createShapeElements(shape) {
  const [kind, figure] = parseVariant(shape.figure);
  const points = toPoints(shape.points);
  if (points.length < (kind === "text" ? 1 : 2)) return [];
  const createPath = (d, attributes) => createSvgElement("path", { d, ...attributes });
  switch (kind) {
    case "text":
      return [createText(points, figure)];
    case "rectangle":
      return [createPath(`M${points[0]}H${points[1][0]}V${points[1][1]}H${points[0][0]}Z`)];
    case "oval":
      return [createPath(buildArcData(points, { start: 0, extent: 360, has_chord: true }))];
    case "arc":
      return [createPath(buildArcData(points, figure))];
    case "polygon":
      return [createPath(buildPathData(points, figure.is_smooth, true), { "stroke-linejoin": "round", "fill-rule": "evenodd" })];
    default: {
      const ends = [[points[0], points[1]], [points.at(-1), points.at(-2)]].filter((_, end) => figure.arrows[end]);
      const style = { "stroke-linejoin": "round", "stroke-linecap": figure.is_round ? "round" : "butt" };
      return [createPath(buildPathData(points, figure.is_smooth, false), style), ...ends.map((end) => createArrowhead(...end, shape))];
    }
  }
}

export function createCanvas(view) {
  const [svg, layer] = [createSvgElement("svg"), createSvgElement("g")];
  svg.append(layer);
  const control = createElement("div", {}, svg);
  const element = createElement("div", { className: "sized" }, control);
  /** By shape id: its SVG group, and the JSON that it was rendered from. */
  let groups = new Map();
  let regionOrigin = [0, 0];
  // As in Tk, the shape under a button press captures the pointer until the button is released.
  let capturedShapeId;
  const getTargetShapeId = ({ target }) => Number(target.closest("[data-shape]")?.dataset.shape) || null;
  const getShapeId = (event) => (capturedShapeId === undefined ? getTargetShapeId(event) : capturedShapeId);

  element.onpointerdown = (event) => {
    capturedShapeId = getTargetShapeId(event);
    if (view.widget.wants.includes("drag")) element.setPointerCapture(event.pointerId);
  };
  element.addEventListener("pointermove", ({ buttons }) => buttons || (capturedShapeId = undefined));
  for (const [type, gesture] of [["mouseover", "enter"], ["mouseout", "leave"]]) {
    element.addEventListener(type, (event) => getTargetShapeId(event) && !event.buttons && view.sendSignal(gesture, event, { shape: getTargetShapeId(event) }));
  }
  element.onkeydown = (event) => {
    if (!getTargetShapeId(event) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    const { x, y, width, height } = event.target.getBoundingClientRect();
    const centerEvent = { target: event.target, clientX: x + width / 2, clientY: y + height / 2 };
    ["press", "release"].forEach((gesture) => view.sendSignal(gesture, centerEvent, { detail: "1", count: 1, shape: getTargetShapeId(event) }));
  };

  const redrawShape = (group, shape) => {
    Object.assign(group.style, {
      fill: formatColor(shape.fill) || "none",
      stroke: formatColor(shape.stroke) || "none",
      strokeWidth: shape.width,
      strokeDasharray: shape.dashes.join(" "),
    });
    group.replaceChildren(...createShapeElements(shape));
    group.role = shape.is_active ? "button" : null;
    if (shape.is_active) group.tabIndex = 0;
    else group.removeAttribute("tabindex");
  };

  const update = ({ shapes, region }, { look, wants }) => {
    const updatedGroups = new Map();
    for (const shape of shapes) {
      const [cached, source] = [groups.get(shape.id), JSON.stringify(shape)];
      const group = cached?.group ?? createSvgElement("g", { "data-shape": shape.id });
      if (cached?.source !== source) redrawShape(group, shape);
      updatedGroups.set(shape.id, { group, source });
    }
    reconcileChildren(layer, [...updatedGroups.values()].map(({ group }) => group));
    groups = updatedGroups;

    const [left, top, right, bottom] = region ?? [0, 0, ...look.size];
    regionOrigin = [left, top];
    layer.setAttribute("transform", `translate(${-left},${-top})`);
    Object.assign(svg.style, { minWidth: `${right - left}px`, minHeight: `${bottom - top}px` });
    setSize(element, `${look.size[0]}px`, `${look.size[1]}px`);
    control.style.touchAction = wants.includes("drag") ? "none" : "";
    control.tabIndex = wants.includes("keydown") ? 0 : -1;
  };

  const getOrigin = () => {
    const { x, y } = svg.getBoundingClientRect();
    return { x: x - regionOrigin[0], y: y - regionOrigin[1] };
  };
  return { element, control, update, getOrigin, getShapeId };
}
