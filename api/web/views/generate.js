import { curl } from "../api.js";
import { Output } from "../parts/output.js";
import { Picker, useCheckpoint, WithModels } from "../parts/picker.js";
import { amend, Check, count, Field, Heading, html, useEffect, useState } from "../ui.js";

const ALTERNATIVES = 5;
const MOST_COLOURED = 250_000;

export function Generate({ params }) {
  return html`
    <${Heading} title="Generate" />
    <${WithModels} chosen=${params.checkpoint}>${(models, chosen) => html`<${Form} ...${{ models, chosen, params }} />`}<//>`;
}

function request(checkpoint, settings, seed) {
  const body = { checkpoint: checkpoint.id, stream: true, temperature: Number(settings.temperature) };
  for (const name of ["top_k", "top_p", "seed", "max_chars"]) if (settings[name] !== "") body[name] = Number(settings[name]);
  for (const name of ["prompt", "stop"]) if (settings[name]) body[name] = settings[name];
  if (body.temperature && seed != null) body.seed ??= seed;
  if (checkpoint.unit !== "text") return { ...body, n: Number(settings.n), novel_only: settings.novel };
  return settings.coloured && !(body.max_chars > MOST_COLOURED) ? { ...body, logprobs: ALTERNATIVES } : body;
}

function Form({ models, chosen, params }) {
  const [settings, setSettings] = useState({ prompt: "", temperature: "0", max_chars: "", n: "24", top_k: "", top_p: "", seed: "", stop: "", coloured: true, novel: false });
  const [run, setRun] = useState(null);
  const [, redraw] = useState(0);
  const [first, second] = [useCheckpoint(chosen), useCheckpoint(params.with)];
  const checkpoints = [first.data, second.data].filter(Boolean);
  const records = first.data && first.data.unit !== "text";
  const choose = (changes) => amend("generate", { checkpoint: chosen, with: params.with, ...changes });
  const bind = (name) => ({ value: settings[name], onChange: (value) => setSettings({ ...settings, [name]: value }) });

  function start(changes = {}) {
    const next = { ...settings, ...changes };
    // Two checkpoints get the same luck.
    const seed = Math.floor(Math.random() * 2 ** 32);
    // A job's id is sent as it is, since a running job's best checkpoint moves on.
    const asked = [chosen, params.with];
    const answers = checkpoints.map((checkpoint, side) => ({ checkpoint, body: request({ ...checkpoint, id: asked[side] }, next, seed) }));
    setSettings(next);
    setRun({ answers, seed, stopping: new AbortController(), open: answers.length });
  }
  useEffect(() => () => run?.stopping.abort(), [run]);
  // Straight from training, show what the model can do: records that are all alike would not.
  useEffect(() => {
    if (!params.now || !first.data) return;
    start(records ? { temperature: "0.8" } : {});
    choose({});
  }, [Boolean(first.data)]);
  function end() {
    run.open -= 1;
    redraw((n) => n + 1);
  }
  const submit = (event) => {
    event.preventDefault();
    start();
  };

  return html`
    <form class="card" onSubmit=${submit}>
      <${Picker} models=${models} value=${chosen} checkpoint=${first} onChange=${(checkpoint) => choose({ checkpoint })} />
      ${params.with && html`<${Picker} label="Second model" models=${models} value=${params.with} checkpoint=${second} onChange=${(id) => choose({ with: id })} />`}
      <${Field} label="Prompt" rows="2" placeholder=${records ? "How each should begin; may be left empty" : "Text to continue; may be left empty"} ...${bind("prompt")} />
      <div class="row">
        <${Field} label="Temperature" type="range" min="0" max="2" step="0.05" ...${bind("temperature")}
          hint=${Number(settings.temperature) ? `${settings.temperature}: higher is more daring` : "0: greedy, always the likeliest character"} />
        ${records
          ? html`<${Field} label="How many" type="number" min="1" max="100000" required ...${bind("n")} />`
          : html`<${Field} label="Length" type="number" min="1" max="1000000" placeholder="500" ...${bind("max_chars")} />`}
      </div>
      <details>
        <summary>More controls, and this request as curl</summary>
        <div class="grid">
          <${Field} label="Top k" type="number" min="1" ...${bind("top_k")} />
          <${Field} label="Top p" type="number" min="0.01" max="1" step="any" ...${bind("top_p")} />
          <${Field} label="Seed" type="number" min="0" placeholder="random" ...${bind("seed")} />
          <${Field} label="Stop before" ...${bind("stop")} />
        </div>
        ${first.data && html`<pre class="command" tabindex="0">${curl("generate", request(first.data, settings))}</pre>`}
      </details>
      <div class="actions">
        <button class="primary" disabled=${!first.data}>Generate</button>
        <button type="button" disabled=${!run?.open} onClick=${() => run.stopping.abort()}>Stop</button>
        <${Check} label="Side by side" checked=${Boolean(params.with)} onChange=${(on) => choose({ with: on && chosen })} />
        ${records
          ? html`<${Check} label="Only new ones" checked=${settings.novel} onChange=${(novel) => setSettings({ ...settings, novel, temperature: Number(settings.temperature) ? settings.temperature : "1" })} />`
          : html`<${Check} label="Colour by probability" checked=${settings.coloured} onChange=${bind("coloured").onChange} />`}
      </div>
    </form>
    <div class="sides">
      ${run?.answers.map(({ checkpoint, body }, side) => html`
        <${Output} key="${run.seed}/${side}" title="${checkpoint.name}, step ${count(checkpoint.step)}" body=${body} records=${checkpoint.unit !== "text"}
          signal=${run.stopping.signal} onEnd=${end}
          onWarmer=${() => start({ temperature: "0.8" })} />`)}
    </div>`;
}
