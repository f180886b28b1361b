import { post } from "../api.js";
import { Advanced, isFieldError, overrides, PRESETS, typed, useFields } from "../parts/fields.js";
import { Source } from "../parts/source.js";
import { Field, go, Heading, html, link, Problem, useAction, useState } from "../ui.js";

const CURVE_POINTS = 30;
const PRESET = { name: "preset", type: "string", choices: PRESETS.map(([name]) => name) };

export function Compare() {
  const [dataset, setDataset] = useState(null);
  const [values, setValues] = useState({ preset: "auto", "training.steps": "300" });
  const [vary, setVary] = useState({ name: "feed_forward", values: "relu, geglu, swiglu", seeds: "3" });
  const fields = useFields();
  const action = useAction();
  const variable = [PRESET, ...fields.filter(({ name }) => name !== "seed")];
  const field = variable.find(({ name }) => name === vary.name);
  const wrong = (param) => (action.error?.param === param ? action.error : null);
  const set = (name) => (value) => setValues({ ...values, [name]: value });

  async function start() {
    const tried = vary.values.split(",").map((value) => value.trim()).filter(Boolean).map((value) => typed(field, value));
    const request = { dataset: dataset.id, preset: values.preset, vary: { [vary.name]: tried }, seeds: Number(vary.seeds) };
    const { model, training } = overrides(fields, values);
    if (training.steps > 0) training.metrics_every ??= Math.ceil(training.steps / CURVE_POINTS);
    go(`experiments/${(await post("experiments", { ...request, model, training })).id}`);
  }
  const choose = (name) => setVary({ ...vary, name, values: variable.find((other) => other.name === name).choices?.join(", ") ?? "" });

  return html`
    <${Heading} title="Compare settings">
      Each is trained with several seeds, so that a real difference can be told from luck. ${" "}
      <a href=${link("library/experiments")}>Earlier experiments</a>
    <//>
    <section class="card"><h2>Your text</h2><${Source} dataset=${dataset} onDataset=${setDataset} /></section>
    <form class="card" onSubmit=${action.submit(start)}>
      <h2>What to vary</h2>
      <div class="row">
        <${Field} label="Setting" choices=${variable.map(({ name }) => [name])} value=${vary.name} onChange=${choose} />
        <${Field} label="Values" required hint="Between commas" error=${wrong("vary")} value=${vary.values} onChange=${(text) => setVary({ ...vary, values: text })} />
      </div>
      <div class="row">
        <${Field} label="Seeds" type="number" min="1" max="20" required value=${vary.seeds} onChange=${(seeds) => setVary({ ...vary, seeds })} />
        <${Field} label="Steps of each run" type="number" min="1" value=${values["training.steps"]} onChange=${set("training.steps")} />
      </div>
      <${Advanced} fields=${fields} values=${values} onChange=${setValues} error=${action.error}>
        <${Field} label="Preset" choices=${PRESETS} value=${values.preset} onChange=${set("preset")} />
      <//>
      ${!wrong("vary") && !isFieldError(fields, action.error) && html`<${Problem} error=${action.error} />`}
      <div class="actions ${dataset ? "at-hand" : ""}">
        <button class="primary" disabled=${!dataset || !field || action.busy}>Start the experiment</button>
        ${!dataset && html`<small>Choose some text first.</small>`}
      </div>
    </form>`;
}
