import { get, post } from "../api.js";
import { Advanced, isFieldError, overrides, PRESETS, useFields } from "../parts/fields.js";
import { useCheckpoint } from "../parts/picker.js";
import { Source } from "../parts/source.js";
import { count, Field, go, Heading, html, Problem, useAction, useEffect, useState } from "../ui.js";

const BUDGETS = { 10: "10 seconds", 60: "1 minute", 300: "5 minutes", 1800: "30 minutes", 10800: "3 hours" };

export function Train({ params }) {
  const [dataset, setDataset] = useState(null);
  const [seconds, setSeconds] = useState("60");
  const [values, setValues] = useState({ preset: "auto", name: "" });
  const fields = useFields();
  const action = useAction();
  const base = useCheckpoint(params.from);
  useEffect(() => {
    if (params.dataset) action.run(async () => setDataset(await get(`datasets/${params.dataset}`)));
  }, [params.dataset]);

  const ownBudget = ["steps", "seconds", "epochs"].some((name) => values[`training.${name}`]);
  async function start() {
    const { model, training } = overrides(fields, values);
    if (!ownBudget) training.seconds = Number(seconds);
    const origin = params.from ? { init_from: params.from } : { preset: values.preset };
    const job = await post("jobs", { dataset: dataset.id, name: values.name || null, model, training, ...origin });
    go(`jobs/${job.id}`);
  }

  return html`
    <${Heading} title=${params.from ? "Fine-tune a model" : "Train a model on your text"}>
      ${base.data ? `It starts from ${base.data.name} at step ${count(base.data.step)}.` : "It learns one character at a time, and then writes more of the same."}
    <//>
    <${Problem} error=${base.error} />
    <section class="card"><h2>Your text</h2><${Source} dataset=${dataset} onDataset=${setDataset} /></section>
    <form class="card" onSubmit=${action.submit(start)}>
      <fieldset disabled=${ownBudget}>
        <legend><h2>How long to train</h2></legend>
        <div class="segments">
          ${Object.entries(BUDGETS).map(([value, name]) => html`<label>
            <input class="unseen" type="radio" name="seconds" checked=${value === seconds} onChange=${() => setSeconds(value)} />${name}
          </label>`)}
        </div>
        <small>${ownBudget ? "The budget under Advanced is used instead." : "Longer is better. A small text stops early, before it is learnt by heart."}</small>
      </fieldset>
      <${Advanced} fields=${fields} values=${values} onChange=${setValues} error=${action.error}>
        <div class="row">
          <${Field} label="Name" value=${values.name} placeholder=${dataset?.name ?? ""} onChange=${(name) => setValues({ ...values, name })} />
          ${!params.from && html`<${Field} label="Preset" choices=${PRESETS} value=${values.preset} onChange=${(preset) => setValues({ ...values, preset })} />`}
        </div>
      <//>
      ${!isFieldError(fields, action.error) && html`<${Problem} error=${action.error} />`}
      <div class="actions ${dataset ? "at-hand" : ""}">
        <button class="primary" disabled=${!dataset || action.busy}>Train</button>
        ${!dataset && html`<small>Choose some text first.</small>`}
      </div>
    </form>`;
}
