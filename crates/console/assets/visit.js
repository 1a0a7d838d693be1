// Loads an agent's page in its iframe, with a ticket that is valid only for that agent.

import { callApi } from "./console.js";

const frame = document.getElementById("visit");
const { name, agent, rest } = frame.dataset;
try {
  const { address } = await callApi("POST", `/api/visits/${name}`, { agent });
  frame.src = address + rest + location.hash;
} catch (error) {
  Object.assign(document.getElementById("refusal"), { textContent: error.message, hidden: false });
}
