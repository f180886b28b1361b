import { SignedOut, generate, list, signIn, signInFromLink } from "./api.js";

const byId = (id) => document.getElementById(id);
const fields = byId("generate").elements;
const REFRESH_MS = 3000;
let writing;

function show(view) {
  for (const id of ["sign-in", "empty", "generate"]) byId(id).hidden = id !== view;
}

async function reporting(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof SignedOut) show("sign-in");
    if (error.name !== "AbortError") byId("error").textContent = error.message;
  }
}

// An unchanged list is left alone, so that an open menu does not close.
function fill(select, choices, fallback) {
  const shown = [...select.options].map((option) => [option.value, option.text]);
  if (JSON.stringify(shown) === JSON.stringify(choices)) return;
  const kept = choices.some(([id]) => id === select.value) ? select.value : fallback;
  select.replaceChildren(...choices.map(([id, text]) => new Option(text, id)));
  select.value = kept;
}

function describe(checkpoint, best) {
  const loss = checkpoint.val_loss === null ? "" : `, loss ${checkpoint.val_loss.toFixed(3)}`;
  return `Step ${checkpoint.step}${loss}${checkpoint.id === best ? " (best)" : ""}`;
}

async function refresh() {
  const jobs = (await list("jobs")).filter((job) => job.best_checkpoint);
  if (!jobs.length) return show("empty");
  const when = (job) => new Date(job.created_at * 1000).toLocaleString();
  fill(fields.job, jobs.map((job) => [job.id, `${job.name}, ${job.preset}, ${when(job)}`]), jobs[0].id);
  const { id, best_checkpoint: best } = jobs.find((job) => job.id === fields.job.value);
  const checkpoints = await list(`jobs/${id}/checkpoints`);
  if (id !== fields.job.value) return;
  fill(fields.checkpoint, checkpoints.map((found) => [found.id, describe(found, best)]), best);
  show("generate");
}

async function write() {
  writing = new AbortController();
  byId("error").textContent = byId("text").textContent = "";
  byId("prompt").textContent = fields.prompt.value;
  byId("result").hidden = true;
  fields.start.disabled = true;
  fields.stop.disabled = false;
  const options = {
    checkpoint: fields.checkpoint.value,
    prompt: fields.prompt.value,
    temperature: fields.temperature.valueAsNumber,
    max_chars: fields.max_chars.valueAsNumber,
    check_copies: false,
  };
  try {
    for await (const text of generate(options, writing.signal)) {
      byId("result").hidden = false;
      byId("text").append(text);
    }
  } finally {
    fields.start.disabled = false;
    fields.stop.disabled = true;
  }
}

function open() {
  signInFromLink();
  byId("error").textContent = "";
  reporting(refresh);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim());
  open();
});
byId("generate").addEventListener("submit", (event) => {
  event.preventDefault();
  reporting(write);
});
fields.stop.addEventListener("click", () => writing.abort());
fields.job.addEventListener("change", () => {
  fields.checkpoint.replaceChildren();
  reporting(refresh);
});
addEventListener("hashchange", open);
setInterval(() => byId("sign-in").hidden && !document.hidden && reporting(refresh), REFRESH_MS);
open();
