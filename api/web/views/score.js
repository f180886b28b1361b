import { post, save } from "../api.js";
import { surprise } from "../parts/characters.js";
import { Picker, useCheckpoint, WithModels } from "../parts/picker.js";
import { Source } from "../parts/source.js";
import { amend, count, Field, fixed, Heading, html, percent, Problem, Table, useAction, useState } from "../ui.js";

const PAGE = 100;
const MOST_COLOURED = 1000;

export function Score({ params }) {
  return html`
    <${Heading} title="Score">Which lines would the model least expect? Odd ones come first.<//>
    <${WithModels} chosen=${params.checkpoint}>${(models, chosen) => html`<${Form} ...${{ models, chosen }} />`}<//>`;
}

function Form({ models, chosen }) {
  const [text, setText] = useState("");
  const [dataset, setDataset] = useState(null);
  const [ranked, setRanked] = useState(null);
  const [shown, setShown] = useState(PAGE);
  const action = useAction();
  const checkpoint = useCheckpoint(chosen);

  async function score() {
    // As a dataset's records are read.
    const texts = text.split("\n").map((line) => line.trimEnd()).filter(Boolean);
    const { data } = await post("score", { checkpoint: chosen, ...(dataset ? { dataset: dataset.id } : { texts }) });
    setRanked(data.sort((a, b) => b.loss - a.loss));
    setShown(PAGE);
  }
  function type(typed) {
    setText(typed);
    setDataset(null);
  }
  function choose(found) {
    setText("");
    setDataset(found);
  }
  const download = () => save(new Blob(ranked.map((line) => `${line.loss.toFixed(4)}\t${line.text}\n`)), "ranked.txt");

  return html`
    <form class="card" onSubmit=${action.submit(score)}>
      <${Picker} models=${models} value=${chosen} checkpoint=${checkpoint} onChange=${(id) => amend("score", { checkpoint: id })} />
      <${Field} label="Lines to score" rows="6" value=${text} onChange=${type} placeholder="One on each line" />
      <details>
        <summary>Score a file or a stored dataset instead</summary>
        <${Source} dataset=${dataset} onDataset=${choose} learning=${false} />
      </details>
      <${Problem} error=${action.error} />
      <div class="actions"><button class="primary" disabled=${action.busy || !(dataset || text.trim())}>${action.busy ? "Scoring…" : "Score"}</button></div>
    </form>
    ${ranked && html`<section class="card">
      <${Table} label="Ranked lines" columns=${["Rank", "Loss", "Line, coloured by surprise"]}>
        ${ranked.slice(0, shown).map((line, index) => html`<tr><td>${index + 1}</td><td>${fixed(line.loss)}</td><td class="line"><${Line} ...${line} /></td></tr>`)}
      <//>
      <div class="actions">
        ${ranked.length > shown && html`<button onClick=${() => setShown(shown + 5 * PAGE)}>Show more</button>`}
        <button onClick=${download}>Download ${count(ranked.length)}</button>
      </div>
    </section>`}`;
}

function Line({ text, logprobs, end_logprob }) {
  const characters = [...text];
  const mark = (character, logprob) => html`<span class=${surprise(logprob)} title=${percent(Math.exp(logprob))}>${character}</span>`;
  const coloured = characters.slice(0, MOST_COLOURED).map((character, index) => mark(character, logprobs[index]));
  return html`${coloured}${characters.slice(MOST_COLOURED).join("")}${end_logprob != null && mark("↵", end_logprob)}`;
}
