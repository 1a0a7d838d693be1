// DOM helpers for rendering agents' windows. An agent's text only ever becomes a text node or the
// value of a field, and its styles are built here from numbers.

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Sets the children of `parent` to `children` with minimal moves, because a moved element loses focus. */
export function reconcileChildren(parent, children) {
  const childSet = new Set(children);
  [...parent.children].filter((child) => !childSet.has(child)).forEach((child) => child.remove());
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the preferred size of a `.sized` box. It grows if stretched, and shrinks on a small screen. */
export function setSize({ style }, width, height) {
  style.gridTemplate = `minmax(${height}, auto) / minmax(min(${width}, 5rem), ${width}) minmax(0, 1fr)`;
}

/** Returns a serialized enum's variant name and fields. A unit variant is a plain string in JSON. */
export const parseVariant = (value) => (typeof value === "string" ? [value, {}] : Object.entries(value)[0]);

export const formatColor = (rgb) => (rgb === null ? "" : `#${(rgb & 0xffffff).toString(16).padStart(6, "0")}`);

const isDark = (rgb) => 0.3 * (rgb >> 16) + 0.59 * ((rgb >> 8) & 255) + 0.11 * (rgb & 255) < 128;

/** Sets an element's colours. Scripts assume a light theme, so text is lightened in a dark one. */
export function setColors({ style }, { foreground, background }) {
  const textColor = formatColor(foreground);
  style.backgroundColor = formatColor(background);
  style.colorScheme = background === null ? "" : isDark(background) ? "dark" : "light";
  if (background !== null) style.color = textColor || "var(--text)";
  else style.color = textColor && `light-dark(${textColor}, oklch(from ${textColor} max(l, 0.76) c h))`;
}

const FONT_FAMILIES = { sans: "system-ui, sans-serif", serif: "serif", mono: "var(--mono)" };

export function setFont({ style }, font) {
  style.fontFamily = font ? FONT_FAMILIES[font.family] : "";
  style.fontSize = font?.size ? `${font.size}px` : "";
  style.fontWeight = font?.is_bold ? "bold" : "";
  style.fontStyle = font?.is_italic ? "italic" : "";
  style.textDecoration = [font?.is_underlined && "underline", font?.is_struck && "line-through"].filter(Boolean).join(" ");
}

// An agent's offsets are in code points, and a browser's in UTF-16 code units.
export const toCodePointOffset = (text, utf16Offset) => [...text.slice(0, utf16Offset)].length;
export const toUtf16Offset = (text, codePointOffset) => [...text].slice(0, codePointOffset).join("").length;
