// Animates agents' hops on the map.
//
// A hop can take a millisecond, and the page learns of it afterwards. So each new entry in the
// list of recent hops is animated once, in order, slowly enough to be visible.

const HOP_DURATION_MS = 900;
const MARKER_REMOVAL_DELAY_MS = 1200;

/** By agent id: the number of the last hop that has been animated or queued. */
let lastQueuedHops = new Map();
/** By agent id: the count of pending animations, and the promise of the last one. */
const queues = new Map();

function getHostPosition(host) {
  const node = document.getElementById(`host-${host}`);
  return node && { left: node.getAttribute("x"), top: node.getAttribute("y") };
}

function getOrCreateMarker(agent) {
  const id = `traveller-${agent}`;
  const createMarker = () => Object.assign(document.createElement("span"), { id, textContent: agent });
  return document.getElementById(id) ?? document.getElementById("travellers").appendChild(createMarker());
}

async function animateHops(agent, hosts) {
  const marker = getOrCreateMarker(agent);
  // The total duration is capped, so the animation of a fast agent does not lag without bound.
  const duration = Math.min(HOP_DURATION_MS, (3 * HOP_DURATION_MS) / hosts.length);
  const prefersReducedMotion = matchMedia("(prefers-reduced-motion: reduce)").matches;
  for (const [index, host] of hosts.slice(1).entries()) {
    const [from, to] = [getHostPosition(hosts[index]), getHostPosition(host)];
    if (!from || !to) continue;
    Object.assign(marker.style, to);
    await marker.animate([from, to], { duration, easing: prefersReducedMotion ? "step-start" : "ease-in-out" }).finished;
    marker.dataset.reached = host;
  }
}

function queueNewHops(isInitialLoad) {
  const latestHops = new Map();
  for (const { dataset } of document.querySelectorAll("[data-stops]")) {
    const [agent, hops] = [dataset.agent, JSON.parse(dataset.stops)];
    const newHops = hops.filter(([hop]) => hop >= (lastQueuedHops.get(agent) ?? 0));
    const isBacklogged = queues.get(agent)?.pendingCount > 1;
    latestHops.set(agent, isBacklogged ? lastQueuedHops.get(agent) : hops.at(-1)?.[0]);
    if (isInitialLoad || isBacklogged || newHops.length < 2) continue;
    const queue = queues.get(agent) ?? { pendingCount: 0, tail: Promise.resolve() };
    queues.set(agent, queue);
    queue.pendingCount += 1;
    queue.tail = queue.tail.then(async () => {
      await animateHops(agent, newHops.map(([, host]) => host));
      queue.pendingCount -= 1;
      setTimeout(() => {
        if (queue.pendingCount > 0 || queues.get(agent) !== queue) return;
        queues.delete(agent);
        getOrCreateMarker(agent).remove();
      }, MARKER_REMOVAL_DELAY_MS);
    });
  }
  lastQueuedHops = latestHops;
}

queueNewHops(true);
document.addEventListener("refreshed", () => queueNewHops(false));
