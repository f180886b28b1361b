import { download, get, remove, upload } from "../api.js";
import { count, Empty, FileButton, fixed, Heading, html, isActive, link, Loaded, Problem, Status, Table, useAction, useLoad, useState } from "../ui.js";

const PAGE = 50;
const when = (row) => new Date(1000 * row.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const to = (href, text) => html`<a href=${href}>${text}</a>`;

const LISTS = {
  jobs: {
    columns: ["Name", "Status", "Preset", "Step", "Loss", "Created"],
    cells: (job) => [to(link(`jobs/${job.id}`), job.name), html`<${Status} of=${job} />`, job.preset, count(job.step), fixed(job.val_loss), when(job)],
    file: (job) => job.best_checkpoint && [`checkpoints/${job.id}/file`, `${job.best_checkpoint}.safetensors`],
    also: " and its checkpoints",
  },
  datasets: {
    columns: ["Name", "Unit", "Characters", "Records", "Created"],
    cells: (row) => [to(link("train", { dataset: row.id }), row.name), row.unit, count(row.characters), row.records ? count(row.records) : "–", when(row)],
    file: (row) => [`datasets/${row.id}/file`, `${row.id}.txt`],
  },
  checkpoints: {
    columns: ["Name", "Preset", "Step", "Loss", "Created"],
    cells: (row) => [to(link("generate", { checkpoint: row.id }), row.name), row.preset, count(row.step), fixed(row.val_loss), when(row)],
    file: (row) => [`checkpoints/${row.id}/file`, `${row.id}.safetensors`],
  },
  experiments: {
    columns: ["Name", "Status", "Runs ended", "Created"],
    cells: (row) => [to(link(`experiments/${row.id}`), row.name), html`<${Status} of=${row} />`, `${row.jobs_ended} of ${row.jobs_total}`, when(row)],
    file: (row) => [`experiments/${row.id}/csv`, `${row.id}.csv`],
    also: " and its jobs",
  },
};

export function Library({ id }) {
  const kind = id === "workers" || Object.hasOwn(LISTS, id ?? "") ? id : "jobs";
  return html`
    <${Heading} title="Library" />
    <nav class="tabs" aria-label="Lists">
      ${[...Object.keys(LISTS), "workers"].map((name) => html`<a href=${link(`library/${name}`)} aria-current=${name === kind ? "page" : undefined}>${name}</a>`)}
    </nav>
    ${kind === "workers" ? html`<${Workers} />` : html`<${List} kind=${kind} />`}`;
}

function List({ kind }) {
  const { columns, cells, file, also = "" } = LISTS[kind];
  const [afters, setAfters] = useState([]);
  const after = afters.length ? `&after=${afters.at(-1)}` : "";
  const from = useLoad(() => get(`${kind}?limit=${PAGE}${after}`), [kind, after], (page) => (page.data.some(isActive) ? 2 : 0));
  const action = useAction();
  const erase = (row) => confirm(`Delete “${row.name}”${also}? This cannot be undone.`) && action.run(() => remove(`${kind}/${row.id}`).then(from.reload));
  const bring = (files) => action.run(() => upload("checkpoints", files).then(from.reload));

  return html`<section class="card">
    ${kind === "checkpoints" && html`<div class="actions"><${FileButton} label="Import a checkpoint" accept=".safetensors" onFiles=${bring} /></div>`}
    <${Problem} error=${action.error} />
    <${Loaded} from=${from}>${({ data, has_more }) => html`
      ${data.length
        ? html`<${Table} label=${kind} columns=${[...columns, html`<span class="unseen">Actions</span>`]}>
          ${data.map((row) => html`<tr key=${row.id}>
            ${cells(row).map((cell) => html`<td>${cell}</td>`)}
            <td class="ends">
              ${file(row) && html`<button class="quiet" onClick=${() => action.run(() => download(...file(row)))}>Download</button>`}
              <button class="quiet" onClick=${() => erase(row)}>Delete</button>
            </td>
          </tr>`)}<//>`
        : html`<${Empty}><p>There are no ${kind} ${afters.length ? "further back" : "yet"}.</p>
          <a class="button" href=${link(kind === "experiments" ? "compare" : "train")}>${kind === "experiments" ? "Start one" : "Train a model"}</a><//>`}
      ${(has_more || afters.length > 0) && html`<div class="actions">
        <button disabled=${!afters.length} onClick=${() => setAfters(afters.slice(0, -1))}>Newer</button>
        <button disabled=${!has_more} onClick=${() => setAfters([...afters, data.at(-1).id])}>Older</button>
      </div>`}`}<//>
  </section>`;
}

function Workers() {
  const from = useLoad(() => Promise.all([get("workers"), get(`jobs?status=queued&limit=${PAGE}`)]), [], () => 2);
  return html`<${Loaded} from=${from}>${([workers, queue]) => html`
    <section class="card">
      <h2>Workers</h2>
      ${workers.data.length
        ? html`<${Table} label="Workers" columns=${["Host", "Device", "Memory", "Doing"]}>
          ${workers.data.map(({ host, hardware, job }) => html`<tr>
            <td>${host}</td><td>${hardware.name}</td><td>${Math.round(hardware.memory / 1e9)} GB</td><td>${job ? to(link(`jobs/${job}`), "Training") : "Nothing"}</td>
          </tr>`)}<//>`
        : html`<${Empty}><p>No worker is alive. Start one with <code>charloom worker</code>.</p><//>`}
    </section>
    <section class="card">
      <h2>Queue</h2>
      ${queue.data.length
        ? html`<${Table} label="Queue" columns=${["Place", "Name", "Created"]}>
          ${queue.data.map((job) => html`<tr><td>${job.queue_position}</td><td>${to(link(`jobs/${job.id}`), job.name)}</td><td>${when(job)}</td></tr>`)}<//>`
        : html`<${Empty}><p>Nothing is waiting.</p><//>`}
      ${queue.has_more && html`<small>The first ${PAGE} are shown.</small>`}
    </section>`}<//>`;
}
