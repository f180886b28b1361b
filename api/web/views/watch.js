import { get, post } from "../api.js";
import { Chart } from "../parts/chart.js";
import { points, useHistory } from "../parts/history.js";
import { count, duration, Facts, fixed, html, isActive, link, Loaded, Problem, Status, useAction, useLoad } from "../ui.js";

const COMMANDS = { queued: ["pause", "cancel"], running: ["pause", "cancel"], paused: ["resume", "cancel"], cancelled: ["resume"], failed: ["resume"], succeeded: [] };

export function Watch({ id }) {
  const from = useLoad(() => get(`jobs/${id}`), [id], (job) => (isActive(job) ? 1 : 0));
  return html`<${Loaded} from=${from}>${(job) => html`<${Job} job=${job} reload=${from.reload} />`}<//>`;
}

function Job({ job, reload }) {
  const history = useHistory(job.id, isActive(job)) ?? { metrics: [], estimate: [], checkpoint: [], sample: [] };
  const action = useAction();
  const latest = history.metrics.at(-1);
  // Asked for once there is a curve, so that it does not delay the first steps.
  const baseline = useLoad(async () => (latest ? get(`jobs/${job.id}/baseline`) : null), [job.id, Boolean(latest)]).data;
  const checkpoint = job.best_checkpoint && job.id;
  const command = (name) => action.run(() => post(`jobs/${job.id}/${name}`).then(reload));
  const training = points(history.metrics, "loss");
  const level = baseline && training.length ? [0, latest.step].map((step) => [step, baseline.val_loss]) : [];
  const compression = points(history.metrics, "compression_loss");

  return html`
    <header class="heading split">
      <div><h1 tabindex="-1">${job.name}</h1><p><${Status} of=${job} /> ${describe(job, latest)}</p></div>
      <div class="actions">
        ${COMMANDS[job.status].map((name) => html`<button class="verb" disabled=${action.busy || Boolean(job.stop_as)} onClick=${() => command(name)}>${name}</button>`)}
        ${checkpoint && html`
          <a class="button" href=${link("train", { from: checkpoint })}>Fine-tune</a>
          <a class="button primary" href=${link("generate", { checkpoint, now: 1 })}>Generate text</a>`}
      </div>
    </header>
    <${Problem} error=${action.error ?? (job.error && { message: job.error })} />
    <section class="card">
      ${job.status !== "succeeded" && html`<progress aria-label="Progress" value=${latest?.progress ?? 0} max="1"></progress>`}
      <${Facts} facts=${{
        "Best validation loss": fixed(job.val_loss),
        "Bits per character": fixed(job.val_bpc),
        "Counting alone": baseline && fixed(baseline.val_loss),
        Step: count(Math.max(job.step, latest?.step ?? 0)),
        "Characters a second": latest && count(Math.round(latest.characters_per_second)),
        Parameters: count(job.parameters),
      }} />
      <${Chart} label="Loss in nats per character; lower is better" lines=${[
        { label: "Training", points: training, colour: 0 },
        { label: "Validation", points: points(history.checkpoint, "val_loss"), colour: 1, dotted: true },
        { label: "Validation, estimated", points: points(history.estimate, "val_loss"), colour: 1, dashed: true },
        { label: `${baseline?.order}-gram baseline`, points: level, colour: 7, dashed: true },
      ]} />
      ${compression.length > 0 && html`<${Chart} label="Compression loss" height=${160} lines=${[{ label: "Compression", points: compression, colour: 2 }]} />`}
    </section>
    <section class="card">
      <h2>What it writes as it learns</h2>
      ${!history.sample.length && html`<p class="empty">The first sample comes after a few seconds.</p>`}
      <ol class="samples">
        ${history.sample.slice(-40).reverse().map(({ step, prompt, text }) => html`<li><small>Step ${count(step)}</small><pre><b>${prompt}</b>${text}</pre></li>`)}
      </ol>
      <details>
        <summary>Settings, as they were resolved</summary>
        <div class="settings"><${Facts} facts=${Object.fromEntries(Object.entries({ preset: job.preset, ...job.model, ...job.training }).map(([name, value]) => [name, value === "" ? null : value?.toString()]))} /></div>
      </details>
    </section>`;
}

function describe(job, latest) {
  if (job.status === "queued") {
    return `Number ${job.queue_position} in the queue${job.workers_alive ? "" : ", and no worker that can take it is alive"}.`;
  }
  if (job.status === "running") return latest ? `About ${duration(latest.seconds_left)} left (${job.device}).` : "Starting.";
  return `Trained for ${duration(job.train_seconds)}.`;
}
