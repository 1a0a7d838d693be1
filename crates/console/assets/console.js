// Shared by every page: forms call the API, and live elements poll the host.
//
//   <form data-call="POST /api/...">  sends its fields as JSON, as does a button with its own data-call
//     data-confirm="Sure?"            asks for confirmation first
//     data-then="/agent/{id}"         navigates there on success, substituting fields of the response
//     data-done="Saved"               shows this on success, unless the response has a `message`
//     data-keep                       is not reset, and shows the response inline
//   <div id="..." data-live>          is replaced by the same element of the refetched page
//   <div data-source="/address">      is loaded from that URL, and polled for updates
//   <div data-watch="/address">       refreshes the page when that response differs from `data-pulse`
//   <div data-decision>               ignores clicks briefly after it has appeared or moved
//   <input data-list>                 is sent as a list of words, or with data-list="lines" of lines

const API_KEY_NAME = "wayfare-key";
const AUTO_SCROLL_SELECTOR = ".output:not([data-from-top])";
const REFRESH_INTERVAL_MS = Number(document.querySelector("[data-pause]")?.dataset.pause ?? 1000);

/** Calls the API and returns the response body, or throws the API's error. */
export async function callApi(method, url, body) {
  const headers = { [API_KEY_NAME]: localStorage.getItem(API_KEY_NAME) ?? "", "content-type": "application/json" };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The host did not answer. Check what was done before you try again.");
  });
  const result = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(result.error ?? response.statusText);
  return result;
}

/** Shows `text` as a notification for a few seconds. */
export function showToast(text) {
  const paragraph = Object.assign(document.createElement("p"), { textContent: text });
  document.getElementById("toast").replaceChildren(paragraph);
  setTimeout(() => paragraph.remove(), 4000 + 40 * text.length);
}

// Forms

function collectFields(form, button) {
  const fields = {};
  for (const field of form.elements) {
    const { name, type, value } = field;
    if (!name || (type === "submit" && field !== button)) continue;
    if ("list" in field.dataset) {
      const isUnchecked = type === "checkbox" && !field.checked;
      const items = value.split(field.dataset.list === "lines" ? "\n" : /[\s,]+/).filter(Boolean);
      fields[name] = [...(fields[name] ?? []), ...(isUnchecked ? [] : items)];
    } else if (type === "checkbox") fields[name] = field.checked;
    else if (value === "" || (type === "radio" && !field.checked)) continue;
    else if (type === "number") fields[name] = Number(value);
    else fields[name] = "json" in field.dataset ? JSON.parse(value) : value;
  }
  return Object.keys(fields).length ? fields : undefined;
}

function showOutcome(form, text, statusClass) {
  form.querySelector(".outcome")?.remove();
  if (!text) return;
  const outcome = Object.assign(document.createElement("p"), { textContent: text });
  outcome.className = `outcome notice ${statusClass}`;
  outcome.role = "alert";
  form.append(outcome);
  outcome.scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const options = { ...form.dataset, ...button?.dataset };
  if (!options.call) return;
  event.preventDefault();
  if (form.ariaBusy || (options.confirm && !confirm(options.confirm))) return;
  form.ariaBusy = "true";
  showOutcome(form, "");
  try {
    const result = await callApi(...options.call.split(" "), collectFields(form, button));
    if (options.then) return location.assign(options.then.replace(/\{(\w+)\}/g, (_, key) => result[key]));
    if ("keep" in options) showOutcome(form, result.message ?? options.done, "");
    else {
      form.reset();
      form.closest("details")?.removeAttribute("open");
      showToast(result.message ?? options.done ?? "Done");
    }
  } catch (error) {
    showOutcome(form, error.message, "bad");
  } finally {
    form.ariaBusy = null;
  }
  await refreshPage();
  if (document.activeElement === document.body) document.getElementById("main")?.focus({ preventScroll: true });
});

document.addEventListener("click", ({ target }) => target.matches("[data-refresh]") && refreshPage());

document.addEventListener("keydown", (event) => {
  const submitButton = event.target.matches("input, textarea") && event.target.form?.querySelector("button");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && submitButton) {
    event.preventDefault();
    submitButton.click();
  }
  const searchInput = document.querySelector("input[type=search]");
  if (event.key === "/" && searchInput && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    searchInput.focus();
  }
});

// Reads the selected file into the text area named by the input's `data-into`.
document.addEventListener("change", async ({ target }) => {
  if (target.dataset.into && target.files[0]) {
    target.form.elements[target.dataset.into].value = await target.files[0].text();
  }
  if ("submits" in target.dataset) target.form.requestSubmit();
});

// Live elements

/** Patches `current` to match `updated`. Nodes are reused where possible, which preserves focus and typed input. */
function patchNode(current, updated) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== updated.nodeValue) current.nodeValue = updated.nodeValue;
    return;
  }
  if (current.isEqualNode(updated) || current.matches("textarea, [data-source]") && current.dataset.source === updated.dataset.source) return;
  const isClientState = (name) => name === "open" || name === "aria-busy";
  for (const name of current.getAttributeNames()) {
    if (!updated.hasAttribute(name) && !isClientState(name)) current.removeAttribute(name);
  }
  for (const { name, value } of updated.attributes) {
    if (current.getAttribute(name) !== value && !isClientState(name)) current.setAttribute(name, value);
  }
  patchChildren(current, updated);
}

// On a form, `.id` would return the field named "id".
const getId = (node) => node.getAttribute?.("id");

function patchChildren(current, updated) {
  const wasAtEnd = current.matches(AUTO_SCROLL_SELECTOR) && current.scrollTop + current.clientHeight >= current.scrollHeight - 8;
  // A node with an id matches only that id, so a focused button is never reused for another action.
  const updatedIds = new Set([...updated.childNodes].map(getId));
  [...current.childNodes].filter((child) => getId(child) && !updatedIds.has(getId(child))).forEach((child) => child.remove());
  const childrenById = new Map([...current.childNodes].filter(getId).map((child) => [getId(child), child]));
  let next = current.firstChild;
  for (const child of [...updated.childNodes]) {
    const match = getId(child) ? childrenById.get(getId(child)) : next?.nodeName === child.nodeName && !getId(next) && next;
    if (match && match === next) next = next.nextSibling;
    else current.insertBefore(match || child, next);
    if (match) patchNode(match, child);
  }
  while (next) {
    const surplusNode = next;
    next = next.nextSibling;
    if (!surplusNode.classList?.contains("outcome")) surplusNode.remove();
  }
  if (wasAtEnd) current.scrollTop = current.scrollHeight;
}

async function fetchPage(url) {
  const response = await fetch(url, { headers: { accept: "text/html" } });
  if (response.status === 401) location.reload();
  return localizeTimes(new DOMParser().parseFromString(await response.text(), "text/html"));
}

const DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

function localizeTimes(page) {
  page.querySelectorAll("time[data-clock]").forEach((time) => (time.textContent = DATE_TIME_FORMAT.format(new Date(time.dateTime))));
  return page;
}

let latestRefreshId = 0;

/** Fetches the page again and patches its `data-live` elements. */
export async function refreshPage() {
  const refreshId = ++latestRefreshId;
  const page = await fetchPage(location.href).catch(() => null);
  if (refreshId !== latestRefreshId) return;
  const connectionNotice = document.getElementById("contact");
  const errorMessage = page ? page.querySelector("#problem")?.textContent : "The host does not answer.";
  connectionNotice.hidden = !errorMessage || Boolean(page && document.getElementById("problem"));
  connectionNotice.textContent = connectionNotice.hidden ? "" : `This page may be out of date. ${errorMessage}`;
  const previousOffsets = getDecisionOffsets();
  for (const element of document.querySelectorAll("[data-live]")) {
    const updated = page?.getElementById(element.id);
    if (updated) patchNode(element, updated);
  }
  // A click intended for one decision must not hit another that has just moved to its position.
  for (const [decision, top] of getDecisionOffsets()) {
    if (previousOffsets.get(decision) !== top) suppressClicks(decision);
  }
  document.dispatchEvent(new Event("refreshed"));
}

function suppressClicks(decision) {
  decision.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 1] }, 700);
}

function getDecisionOffsets() {
  return new Map([...document.querySelectorAll("[data-decision]")].map((element) => [element, element.getBoundingClientRect().top]));
}

async function pollSources() {
  for (const element of document.querySelectorAll("[data-source]")) {
    const page = await fetchPage(element.dataset.source).catch(() => null);
    if (page && element.dataset.source) patchChildren(element, page.body);
  }
  for (const element of document.querySelectorAll("[data-watch]")) {
    const revision = await fetch(element.dataset.watch).then((response) => response.ok && response.text(), () => false);
    if (revision !== false && revision !== element.dataset.pulse) {
      element.dataset.pulse = revision;
      await refreshPage();
    }
  }
}

/** Runs `task` every `intervalMs` while the page is visible, and backs off if `task` is slow. */
async function runPeriodically(task, intervalMs, delayMs) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, delayMs));
    const startTime = performance.now();
    if (!document.hidden) await task();
    delayMs = Math.min(Math.max(intervalMs, 5 * (performance.now() - startTime)), 10 * intervalMs);
  }
}

const loginElement = document.querySelector("main.doorstep[data-key]");
if (loginElement) {
  localStorage.setItem(API_KEY_NAME, loginElement.dataset.key);
  location.replace("/");
} else {
  localizeTimes(document);
  document.querySelectorAll(AUTO_SCROLL_SELECTOR).forEach((output) => (output.scrollTop = output.scrollHeight));
  document.querySelectorAll("nav [aria-current]").forEach((link) => {
    link.parentNode.scrollLeft = link.offsetLeft - link.parentNode.clientWidth / 3;
  });
  [...getDecisionOffsets().keys()].forEach(suppressClicks);
  runPeriodically(pollSources, 2000, 0);
  if (REFRESH_INTERVAL_MS) runPeriodically(refreshPage, REFRESH_INTERVAL_MS, REFRESH_INTERVAL_MS);
}
