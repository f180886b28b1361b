// Choosing a model, and one of its checkpoints. A job's id stands for its best one.

import { get } from "../api.js";
import { count, Empty, Field, fixed, html, isActive, link, Loaded, useLoad } from "../ui.js";

async function loadModels() {
  const [jobs, imported] = await Promise.all([get("jobs?limit=1000"), get("checkpoints?imported=true&limit=1000")]);
  const models = [...jobs.data.filter((job) => job.best_checkpoint), ...imported.data];
  return { models: models.sort((a, b) => b.created_at - a.created_at), training: jobs.data.some(isActive) };
}

// Gives its child the models and the id of the chosen checkpoint, once there is one.
export function WithModels({ chosen, prefer = () => true, children }) {
  const from = useLoad(loadModels, [], ({ training }) => (training ? 5 : 0));
  return html`<${Loaded} from=${from}>${({ models, training }) => {
    if (models.length) return children(models, chosen || (models.find(prefer) ?? models[0]).id);
    return html`<${Empty}>
      <p>${training ? "The first checkpoint is on its way." : "There is no model yet."}</p>
      <a class="button primary" href=${link("train")}>Train one</a>
    <//>`;
  }}<//>`;
}

export const useCheckpoint = (id) => useLoad(async () => (id ? get(`checkpoints/${id}`) : null), [id]);

export function Picker({ label = "Model", models, value, checkpoint, onChange }) {
  const job = value.startsWith("job_") ? value : checkpoint.data?.job;
  const running = isActive(models.find((model) => model.id === job));
  const saved = useLoad(async () => (job ? (await get(`jobs/${job}/checkpoints?limit=1000`)).data : []), [job], () => (running ? 3 : 0));
  const loss = (row) => (row.val_loss == null ? "" : ` · loss ${fixed(row.val_loss)}`);
  const known = models.some((model) => model.id === (job ?? value));
  const others = known ? [] : [[job ?? value, checkpoint.data?.name ?? "…"]];
  const steps = (saved.data ?? []).map((row) => [row.id, `Step ${count(row.step)}${loss(row)}`]).reverse();
  return html`<div class="row">
    <${Field} label=${label} value=${job ?? value} onChange=${onChange} error=${checkpoint.error}
      choices=${[...others, ...models.map((model) => [model.id, `${model.name} · ${model.preset}${loss(model)}`])]} />
    <${Field} label=${label === "Model" ? "Checkpoint" : "Its checkpoint"} value=${value} onChange=${onChange}
      choices=${job ? [[job, "Best"], ...steps] : [[value, "Imported"]]} />
  </div>`;
}
