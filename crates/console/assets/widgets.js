// The widgets of agents' windows, rendered as native browser controls.
//
// Each widget kind has a factory that returns its elements and `update`, which is called for every
// snapshot. `syncState` is called only when the snapshot acknowledges all of the widget's input.

import { createCanvas } from "./canvas.js";
import { createElement, setColors, setFont, setSize, setText, toCodePointOffset, toUtf16Offset, parseVariant } from "./dom.js";

const formatInsets = ([left, top, right, bottom]) => `${top}px ${right}px ${bottom}px ${left}px`;

/** Tk distributes only the surplus space by weight. `auto` does the same, but only in equal parts. */
function formatGridTracks(tracks) {
  const weights = tracks.map((track) => track.weight).filter(Boolean);
  const isEven = weights.length > 1 && weights.every((weight) => weight === weights[0]);
  const getMaxSize = (weight) => (!weight ? "max-content" : isEven ? "auto" : `${weight}fr`);
  return tracks.map(({ weight, least }) => `minmax(${least ? `${least}px` : "min-content"}, ${getMaxSize(weight)})`).join(" ");
}

/** Returns a predicate that is true once for each new `serial` of a range update. */
function createSerialTracker() {
  let appliedSerial = 0;
  return ({ serial }) => appliedSerial !== (appliedSerial = serial);
}

const formatCharacterWidth = ({ size }, extra) => `calc(${size[0] || 20}ch + ${extra})`;

function setCaptionStyle({ style }, { size: [width, height], anchor, justify }) {
  style.minWidth = width ? `${width}ch` : "";
  style.minHeight = height ? `${height}lh` : "";
  [style.justifyContent, style.alignItems] = anchor;
  style.textAlign = justify;
}

function createFrame() {
  const [legend, grid] = [createElement("div", { className: "legend" }), createElement("div", { className: "grid" })];
  const element = createElement("div", { tabIndex: -1 }, legend, grid);
  const update = ({ caption, rows, columns }, { look }) => {
    setText(legend, caption);
    Object.assign(element, { role: caption ? "group" : null, ariaLabel: caption || null });
    element.classList.toggle("bare", !rows.length && !caption);
    [grid.style.gridTemplateRows, grid.style.gridTemplateColumns] = [rows, columns].map(formatGridTracks);
    grid.style.minWidth = look.size[0] ? `min(${look.size[0]}px, 100vw - 5rem)` : "";
    grid.style.minHeight = `${look.size[1]}px`;
  };
  return { element, grid, update };
}

function createLabel() {
  const textSpan = createElement("span");
  const element = createElement("div", {}, textSpan);
  const update = ({ text, wrap }, { look }) => {
    setText(textSpan, text);
    textSpan.style.maxWidth = wrap ? `${wrap}px` : "";
    setCaptionStyle(element, look);
  };
  return { element, update };
}

function createButton(view) {
  const element = createElement("button", { onclick: () => view.send("invoke") });
  const update = ({ text, is_default }, { look }) => {
    setText(element, text);
    element.classList.toggle("primary", is_default);
    setCaptionStyle(element, look);
  };
  return { element, update };
}

const createToggleFactory = (type) => (view) => {
  const [control, textSpan] = [createElement("input", { type, onclick: () => view.send("invoke") }), createElement("span")];
  const element = createElement("label", {}, control, textSpan);
  const update = ({ text, group }, { look }) => {
    setText(textSpan, text);
    if (group !== undefined) control.name = `${view.windowSet.serial} ${group}`;
    setCaptionStyle(element, look);
  };
  // Until the agent acknowledges a selection, its snapshot would revert it by checking another radio button.
  const hasPendingGroupSelection = () => [...view.windowSet.views.values()].some((other) =>
    other.control.checked && control.name && other.control.name === control.name && other.hasUnacknowledgedInput());
  return { element, control, update, syncState: ({ is_on }) => (control.checked = is_on && !hasPendingGroupSelection()) };
};

function createEntry(view) {
  const control = createElement("input", { autocomplete: "off", spellcheck: false });
  const element = createElement("div", { className: "sized" }, control);
  const isNewCursor = createSerialTracker();
  // The agent sends only the length of a secret, so one typed in another browser can't be edited.
  let isMask = false;
  control.onbeforeinput = () => {
    if (isMask) control.value = "";
    isMask = false;
  };
  control.oninput = () => {
    const { value: text, selectionStart, selectionEnd } = control;
    view.send({ edit: { text, cursor: [selectionStart, selectionEnd].map((offset) => toCodePointOffset(text, offset)) } });
  };
  const update = ({ is_secret, is_read_only }, widget) => {
    Object.assign(control, { type: is_secret ? "password" : "text", readOnly: is_read_only });
    control.style.textAlign = widget.look.justify;
    setSize(element, formatCharacterWidth(widget.look, "1.5rem"), "auto");
  };
  const syncState = ({ text, is_secret, cursor }) => {
    if (is_secret ? text.length !== [...control.value].length : text !== control.value) {
      [control.value, isMask] = [text, is_secret && text !== ""];
    }
    if (isNewCursor(cursor)) control.setSelectionRange(...cursor.range.map((offset) => toUtf16Offset(control.value, offset)));
  };
  return { element, control, update, syncState, isLabelledBySibling: true };
}

function createText(view) {
  const control = createElement("div", { role: "textbox", ariaMultiLine: "true", tabIndex: 0, spellcheck: false });
  const element = createElement("div", { className: "sized" }, control);
  const [isNewCursor, isNewView] = [createSerialTracker(), createSerialTracker()];
  let renderedSpans = "";
  // As in Tk, a newline ends the text. Without one a browser would not show an empty last line.
  const readText = () => control.innerText.replace(/\n$/, "");
  const getSelectedOffsets = () => {
    const selectionRange = getSelection().rangeCount ? getSelection().getRangeAt(0) : null;
    if (!selectionRange || !control.contains(selectionRange.commonAncestorContainer)) return null;
    return [[selectionRange.startContainer, selectionRange.startOffset], [selectionRange.endContainer, selectionRange.endOffset]].map((end) => {
      const before = new Range();
      before.setStart(control, 0);
      before.setEnd(...end);
      return [...before.toString()].length;
    });
  };
  const findDomPosition = (codePointOffset) => {
    let utf16Offset = toUtf16Offset(control.textContent, codePointOffset);
    const nodes = document.createTreeWalker(control, NodeFilter.SHOW_TEXT);
    while (nodes.nextNode()) {
      if (utf16Offset < nodes.currentNode.length) return [nodes.currentNode, utf16Offset];
      utf16Offset -= nodes.currentNode.length;
    }
    return [control, control.childNodes.length];
  };
  control.oninput = () => view.send({ edit: { text: readText(), cursor: getSelectedOffsets() ?? [0, 0] } });
  const update = ({ wraps }, widget) => {
    control.contentEditable = widget.is_disabled ? "false" : "plaintext-only";
    control.ariaReadOnly = widget.is_disabled;
    control.style.whiteSpace = wraps ? "pre-wrap" : "pre";
    setSize(element, formatCharacterWidth(widget.look, "2.5rem"), `calc(${widget.look.size[1] || 1}lh + 0.9rem)`);
  };
  const syncState = ({ text, spans, cursor, view: target }) => {
    let range = null;
    if (text !== readText() || renderedSpans !== JSON.stringify(spans)) {
      [range, renderedSpans] = [getSelectedOffsets(), JSON.stringify(spans)];
      const codePoints = [...`${text}\n`];
      const fragment = new DocumentFragment();
      let offset = 0;
      for (const span of spans) {
        const spanElement = createElement("span", {}, codePoints.slice(offset, (offset += span.length)).join(""));
        setColors(spanElement, span);
        setFont(spanElement, span.font);
        fragment.append(spanElement);
      }
      control.replaceChildren(fragment, codePoints.slice(offset).join(""));
    }
    if (isNewCursor(cursor)) range = cursor.range;
    if (range && document.activeElement === control) getSelection().setBaseAndExtent(...range.flatMap(findDomPosition));
    // The control has no size until it is attached to the document.
    if (isNewView(target)) queueMicrotask(() => scrollToOffset(Math.min(target.range[0], [...text].length)));
  };
  const scrollToOffset = (codePointOffset) => {
    const characterRange = new Range();
    characterRange.setStart(...findDomPosition(codePointOffset));
    characterRange.setEnd(...findDomPosition(codePointOffset + 1));
    const [{ top, bottom }, box] = [characterRange, control].map((item) => item.getBoundingClientRect());
    control.scrollTop += Math.min(top - box.top - 6, Math.max(bottom - box.bottom + 8, 0));
  };
  return { element, control, update, syncState, isLabelledBySibling: true };
}

function createList(view) {
  const control = createElement("select");
  const element = createElement("div", { className: "sized" }, control);
  const isNewView = createSerialTracker();
  control.onchange = () => view.send({ select: [...control.selectedOptions].map((option) => option.index) });
  const update = ({ items, is_multiple }, widget) => {
    // With a size of 1, a <select> renders as a drop-down menu.
    Object.assign(control, { multiple: is_multiple, size: Math.max(widget.look.size[1] || items.length, 2) });
    const options = [...control.options];
    options.slice(items.length).forEach((option) => option.remove());
    items.forEach((item, index) => (options[index] ? setText(options[index], item) : control.append(new Option(item))));
    setSize(element, formatCharacterWidth(widget.look, "2.5rem"), "auto");
  };
  const syncState = ({ selected, view: target }) => {
    if (`${selected}` !== `${[...control.selectedOptions].map((option) => option.index)}`) {
      control.selectedIndex = -1;
      selected.forEach((index) => control.options[index] && (control.options[index].selected = true));
    }
    if (!isNewView(target)) return;
    queueMicrotask(() => {
      const height = control.scrollHeight / Math.max(control.length, control.size);
      const top = target.range[0] * height;
      control.scrollTop = Math.min(top, Math.max(control.scrollTop, top + height - control.clientHeight));
    });
  };
  return { element, control, update, syncState, isLabelledBySibling: true };
}

function createScale(view) {
  const [control, textSpan, valueOutput] = [createElement("input", { type: "range" }), createElement("span"), createElement("output")];
  const sliderBox = createElement("div", { className: "sized" }, control);
  const element = createElement("div", {}, textSpan, sliderBox, valueOutput);
  control.oninput = () => view.send({ slide: control.valueAsNumber });
  const update = ({ label, from, to, step, text, is_vertical, length }) => {
    setText(textSpan, label);
    setText(valueOutput, text);
    valueOutput.style.minWidth = text ? `${Math.max(`${from}`.length, `${to}`.length, text.length)}ch` : "";
    Object.assign(control, { min: Math.min(from, to), max: Math.max(from, to), step: step > 0 ? step : "any" });
    control.style.direction = from > to ? "rtl" : "ltr";
    setSize(sliderBox, ...(is_vertical ? ["1.25rem", `${length}px`] : [`${length}px`, "auto"]));
    element.classList.toggle("vertical", is_vertical);
    if (label) control.ariaLabel = label;
  };
  return { element, control, update, syncState: ({ value }) => (control.value = value), isLabelledBySibling: true };
}

const createPlaceholder = () => ({ element: createElement("div", { hidden: true }), update() {} });

const WIDGET_FACTORIES = {
  frame: createFrame,
  label: createLabel,
  button: createButton,
  check: createToggleFactory("checkbox"),
  radio: createToggleFactory("radio"),
  entry: createEntry,
  text: createText,
  list: createList,
  scale: createScale,
  canvas: createCanvas,
  nothing: createPlaceholder,
};

/** The DOM representation of one widget. */
export class View {
  /** The count of inputs that the host has not yet accepted, and the sequence number of the last accepted. */
  unsentCount = 0;
  lastInputNumber = 0;

  constructor(widget, windowSet) {
    Object.assign(this, { widget, windowSet, kind: parseVariant(widget.content)[0] });
    this.parts = WIDGET_FACTORIES[this.kind](this);
    ({ element: this.element, control: this.control = this.element, grid: this.grid } = this.parts);
    this.element.classList.add("tk", `tk-${this.kind}`);
    this.addListeners();
  }

  hasSameKind(widget) {
    return parseVariant(widget.content)[0] === this.kind;
  }

  hasUnacknowledgedInput() {
    return this.unsentCount > 0 || this.lastInputNumber > this.windowSet.seen;
  }

  send(act) {
    this.windowSet.send(this, act);
  }

  /** Applies a snapshot of the widget. If `previousSibling` is a label, its text is the accessible name. */
  update(widget, previousSibling) {
    const { element, control, parts } = this;
    const { place, look } = widget;
    const content = parseVariant(widget.content)[1];
    if (parts.isLabelledBySibling && !content.label) {
      control.ariaLabel = previousSibling?.kind === "label" ? previousSibling.element.textContent : widget.name;
    }
    if (widget !== this.widget || !control.dataset.name) {
      this.widget = widget;
      control.dataset.name = widget.name;
      Object.assign(element.style, {
        gridArea: [place.rows[0], place.columns[0], place.rows[1], place.columns[1]].map((line) => line + 1).join(" / "),
        justifySelf: place.align[0],
        alignSelf: place.align[1],
        margin: formatInsets(place.margin),
        padding: look.padding.some(Boolean) && ["frame", "label"].includes(this.kind) ? formatInsets(look.padding) : "",
      });
      setColors(element, look);
      setFont(element, look.font);
      element.classList.toggle("bordered", look.has_border);
      element.classList.toggle("disabled", widget.is_disabled);
      if ("disabled" in control) control.disabled = widget.is_disabled;
      parts.update(content, widget);
    }
    if (!this.hasUnacknowledgedInput()) parts.syncState?.(content);
  }

  /** Sends `gesture` to the agent, if the widget subscribes to it. */
  sendSignal(gesture, event, extraFields = {}) {
    if (!this.widget.wants.includes(gesture)) return;
    const box = this.parts.getOrigin?.() ?? this.element.getBoundingClientRect();
    const [x, y] = [event.clientX - box.x, event.clientY - box.y].map((coordinate) => Math.round(coordinate) || 0);
    const { shiftKey, ctrlKey, metaKey, altKey, buttons } = event;
    const modifierBits = [[shiftKey, 1], [ctrlKey || metaKey, 4], [altKey, 8], [buttons & 1, 256], [buttons & 4, 512], [buttons & 2, 1024]];
    const held = modifierBits.reduce((sum, [isHeld, bit]) => sum + (isHeld ? bit : 0), 0);
    this.send({ signal: { gesture, held, x, y, shape: this.parts.getShapeId?.(event), ...extraFields } });
  }

  addListeners() {
    const { element } = this;
    // Events do not bubble in Tk.
    const addListener = (type, handler) => element.addEventListener(type, (event) => event.target.closest(".tk") === element && handler(event));
    const getClickFields = ({ button, detail }) => ({ detail: `${button + 1}`, count: Math.min(detail, 3) });
    addListener("mousedown", (event) => this.sendSignal("press", event, getClickFields(event)));
    addListener("mouseup", (event) => this.sendSignal("release", event, getClickFields(event)));
    addListener("pointermove", (event) => this.sendSignal(event.buttons && this.widget.wants.includes("drag") ? "drag" : "motion", event));
    addListener("mouseenter", (event) => this.sendSignal("enter", event, { shape: null }));
    addListener("mouseleave", (event) => this.sendSignal("leave", event, { shape: null }));
    addListener("focusin", (event) => this.sendSignal("focus", event));
    addListener("focusout", (event) => this.sendSignal("blur", event));
    addListener("keyup", (event) => this.sendSignal("keyup", event, { detail: event.key }));
    addListener("keydown", (event) => {
      // Enter activates a focused button, so it must not also fire the binding for the default button.
      if (event.isComposing || (this.kind === "button" && event.key === "Enter")) return;
      const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && this.widget.shortcuts.includes(event.key.toLowerCase());
      const wouldScroll = ["canvas", "frame"].includes(this.kind) && /^(Arrow| $)/.test(event.key);
      if (isShortcut || (wouldScroll && this.widget.wants.includes("keydown"))) event.preventDefault();
      this.sendSignal("keydown", event, { detail: event.key });
    });
  }
}
