import { download, get, post } from "../api.js";
import { Chart } from "../parts/chart.js";
import { points } from "../parts/history.js";
import { count, fixed, html, isActive, link, Loaded, Problem, Status, Table, useAction, useLoad } from "../ui.js";

const MOST_CURVES = 8;

async function load(id) {
  const experiment = await get(`experiments/${id}`);
  const drawn = experiment.results.filter((row) => row.jobs.length).slice(0, MOST_CURVES);
  drawn.sort((a, b) => a.jobs[0].localeCompare(b.jobs[0])); // colours stay while the ranking moves
  const histories = await Promise.all(drawn.map((row) => get(`jobs/${row.jobs[0]}/history`)));
  const lines = drawn.map(({ label }, colour) => ({ label, colour, points: points(histories[colour].metrics, "loss") }));
  return { ...experiment, lines };
}

export function Experiment({ id }) {
  const from = useLoad(() => load(id), [id], (experiment) => (isActive(experiment) ? 2 : 0));
  const action = useAction();
  return html`<${Loaded} from=${from}>${(experiment) => html`
    <header class="heading split">
      <div>
        <h1 tabindex="-1">${experiment.name}</h1>
        <p><${Status} of=${experiment} /> ${experiment.jobs_ended} of ${experiment.jobs_total} runs have ended.</p>
      </div>
      <div class="actions">
        ${isActive(experiment) && html`<button onClick=${() => action.run(() => post(`experiments/${id}/cancel`).then(from.reload))}>Cancel</button>`}
        <button onClick=${() => action.run(() => download(`experiments/${id}/csv`, `${id}.csv`))}>Download CSV</button>
      </div>
    </header>
    <${Problem} error=${action.error} />
    <section class="card">
      ${isActive(experiment) && html`<progress aria-label="Progress" value=${experiment.jobs_ended} max=${experiment.jobs_total}></progress>`}
      <p><strong>${experiment.conclusion}</strong></p>
      <${Results} rows=${experiment.results} />
      ${[...new Set(experiment.results.flatMap((row) => row.errors))].map((message) => html`<${Problem} error=${{ message }} />`)}
    </section>
    <section class="card"><${Chart} label="Training loss of each setting's first seed" lines=${experiment.lines} /></section>`}<//>`;
}

function Results({ rows }) {
  const ends = rows.flatMap((row) => [row.low, row.val_loss, row.high]).filter((value) => value != null);
  const [least, span] = [Math.min(...ends), Math.max(...ends) - Math.min(...ends) || 1];
  const x = (value) => 6 + (188 * (value - least)) / span;
  const bar = ({ low, high, val_loss }) => html`
    <svg class="interval" viewBox="0 0 200 16" role="img" aria-label="${fixed(low)} to ${fixed(high)}">
      ${low != null && html`<path d="M${x(low)} 3v10M${x(low)} 8H${x(high)}M${x(high)} 3v10" />`}
      <circle cx=${x(val_loss)} cy="8" r="4" />
    </svg>`;
  return html`<${Table} label="Results" columns=${["Setting", "Loss", "95% interval", "Verdict", "Runs", "Parameters", "Characters/s"]}>
    ${rows.map((row) => html`<tr key=${row.label}>
      <td>${row.jobs.length ? html`<a href=${link(`jobs/${row.jobs[0]}`)}>${row.label}</a>` : row.label}</td>
      <td>${fixed(row.val_loss, 4)}</td>
      <td>${row.val_loss != null && bar(row)}</td>
      <td>${row.verdict ?? "–"}</td>
      <td>${row.runs}</td>
      <td>${row.parameters ? count(row.parameters) : "–"}</td>
      <td>${row.characters_per_second ? count(Math.round(row.characters_per_second)) : "–"}</td>
    </tr>`)}
  <//>`;
}
