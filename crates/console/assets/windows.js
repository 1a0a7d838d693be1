// Renders agents' windows, and sends user input to the agents.
//
// The agent is authoritative for a field's value, but its snapshot lags behind the keyboard. So the
// host assigns each input a sequence number, each snapshot acknowledges the last one processed, and
// a widget's state is not overwritten while it has unacknowledged input.

import { callApi, showToast } from "./console.js";
import { reconcileChildren, createElement } from "./dom.js";
import { View } from "./widgets.js";

/** The minimum interval between two snapshots. */
const MIN_FRAME_INTERVAL_MS = 30;
const RETRY_INTERVAL_MS = 500;
const MAX_BATCH_SIZE = 100;
/** An agent may not take focus this soon after a keystroke, since the user is typing elsewhere. */
const FOCUS_GUARD_MS = 2000;

const container = document.getElementById("desk");
const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
/** Keyed by serial number. */
const windowSets = new Map();
let lastKeyTime = -Infinity;
let lastFocused = null;

document.addEventListener("keydown", () => (lastKeyTime = performance.now()), true);
document.addEventListener("focusin", ({ target }) => (lastFocused = target.closest(".showing")));

/** The windows of one agent. */
class WindowSet {
  element = createElement("div", { className: "showing" });
  /** `views` is keyed by widget id, and `frames` by the id of a window's root widget. */
  views = new Map();
  frames = new Map();
  pendingInputs = [];
  isSending = false;
  focusSerial = 0;

  constructor({ serial, agent, owner, via }) {
    Object.assign(this, { serial, agent, owner, via });
  }

  /** Creates a window's frame. The console controls the header, and the agent only what is below it. */
  createFrame(id) {
    const createStrong = (textContent) => createElement("strong", { textContent });
    const routeNodes = this.via.length ? [", by way of ", createStrong(this.via.join(", "))] : [];
    const ownerHeader = createElement("header", { className: "whose" },
      createElement("p", {}, "Agent ", createStrong(this.agent), ", owned by ", createStrong(this.owner), ...routeNodes),
      createElement("small", {}, "Made by the agent. Nothing here grants or approves."));
    const title = createElement("h2");
    const closeButton = createElement("button", { className: "quiet", ariaLabel: "Close this window", textContent: "×" });
    closeButton.onclick = () => this.send(this.views.get(id), "close");
    const body = createElement("div", { className: "area" });
    const inside = createElement("div", {}, createElement("div", { className: "title" }, title, closeButton), body);
    const element = createElement("section", { className: "guest", ariaLabel: `A window of the agent ${this.agent}` }, ownerHeader, inside);
    return { element, inside, title, body };
  }

  update({ seen, windows }) {
    Object.assign(this, { seen, windows });
    this.render();
  }

  render() {
    const [views, frames] = [new Map(), new Map()];
    const active = this.element.contains(document.activeElement) ? document.activeElement : null;
    const modalIndex = this.windows.findLastIndex((window) => window.is_modal);
    let focusTarget = null;
    for (const [index, { title, widgets }] of this.windows.entries()) {
      if (!widgets.length) continue;
      const frame = this.frames.get(widgets[0].id) ?? this.createFrame(widgets[0].id);
      const children = new Map();
      for (const widget of widgets) {
        const existingView = this.views.get(widget.id);
        const view = existingView?.hasSameKind(widget) ? existingView : new View(widget, this);
        const siblings = children.get(widget.place.parent);
        view.update(widget, siblings?.at(-1));
        siblings?.push(view);
        children.set(widget.id, []);
        views.set(widget.id, view);
        if (index >= modalIndex && widget.focus > (focusTarget?.widget.focus ?? this.focusSerial)) focusTarget = view;
      }
      for (const [id, inside] of children) {
        if (views.get(id).grid) reconcileChildren(views.get(id).grid, inside.map((view) => view.element));
      }
      reconcileChildren(frame.body, [views.get(widgets[0].id).element]);
      frame.title.textContent = title;
      frame.inside.inert = index < modalIndex;
      frames.set(widgets[0].id, frame);
    }
    const isNew = (id) => !this.frames.has(id);
    const dialog = [...frames].find(([id]) => id === this.windows[modalIndex]?.widgets[0]?.id && isNew(id))?.[1];
    Object.assign(this, { views, frames });
    reconcileChildren(this.element, [...frames.values()].map((frame) => frame.element));
    if (active?.isConnected && document.activeElement === document.body) active.focus({ preventScroll: true });
    this.focusSerial = focusTarget?.widget.focus ?? this.focusSerial;
    if (!this.mayTakeFocus()) return;
    focusTarget?.control.focus();
    dialog?.element.scrollIntoView({ block: "nearest" });
  }

  /** An agent may move focus among its own widgets, but not take it from any other element. */
  mayTakeFocus() {
    if (this.element.contains(document.activeElement)) return true;
    if (document.activeElement !== document.body) return false;
    return lastFocused === this.element || (windowSets.size === 1 && performance.now() - lastKeyTime > FOCUS_GUARD_MS);
  }

  send(view, act) {
    const last = this.pendingInputs.at(-1);
    const getActionKind = (act) => act.signal?.gesture ?? Object.keys(act)[0];
    const isCoalescible = ["edit", "slide", "motion", "drag"].includes(getActionKind(act));
    if (isCoalescible && last?.view === view && getActionKind(last.act) === getActionKind(act)) last.act = act;
    else {
      this.pendingInputs.push({ view, act });
      view.unsentCount++;
    }
    if (!this.isSending) this.flushInputs();
  }

  /** Sends pending inputs one request at a time, so they arrive in order. A failed request is not retried. */
  async flushInputs() {
    this.isSending = true;
    while (this.pendingInputs.length && this.element.isConnected) {
      const batch = this.pendingInputs.splice(0, MAX_BATCH_SIZE);
      const inputs = batch.map(({ view, act }) => ({ widget: view.widget.id, act }));
      try {
        const { number } = await callApi("POST", `/api/windows/${this.serial}`, { inputs });
        batch.forEach(({ view }) => (view.lastInputNumber = number));
      } catch (error) {
        if (batch.some(({ act }) => !act.signal)) showToast(`${this.agent} did not get that: ${error.message}`);
      }
      batch.forEach(({ view }) => view.unsentCount--);
    }
    this.isSending = false;
    // The snapshot that acknowledges these inputs may have arrived before their sequence number.
    if (this.element.isConnected) this.render();
  }
}

function renderWindowSets(snapshots) {
  const serials = new Set(snapshots.map((snapshot) => snapshot.serial));
  [...windowSets.keys()].filter((serial) => !serials.has(serial)).forEach((serial) => windowSets.delete(serial));
  for (const snapshot of snapshots) {
    if (!windowSets.has(snapshot.serial)) windowSets.set(snapshot.serial, new WindowSet(snapshot));
  }
  reconcileChildren(container, snapshots.map(({ serial }) => windowSets.get(serial).element));
  document.getElementById("no-windows").hidden = snapshots.length > 0;
  snapshots.filter((snapshot) => snapshot.windows).forEach((snapshot) => windowSets.get(snapshot.serial).update(snapshot));
}

async function pollWindows() {
  let query = "";
  for (;;) {
    while (document.hidden) await sleep(RETRY_INTERVAL_MS);
    const response = await callApi("GET", `/api/windows${query}`).catch(() => null);
    // Input would be lost while the host is unreachable.
    container.inert = !response;
    query = response ? `?after=${response.revision}` : "";
    const startTime = performance.now();
    try {
      if (response) renderWindowSets(response.showings);
    } catch (error) {
      reportError(error);
    }
    await sleep(response ? MIN_FRAME_INTERVAL_MS + 3 * (performance.now() - startTime) : RETRY_INTERVAL_MS);
  }
}

pollWindows();
