import { post } from "../api.js";
import { Characters } from "../parts/characters.js";
import { Picker, useCheckpoint, WithModels } from "../parts/picker.js";
import { amend, Field, Heading, html, percent, Problem, Table, useAction, useEffect, useMemo, useState, visible } from "../ui.js";

const PARTS = { compressed: "Compressed memory", memory: "Memory", segment: "Segment" };
const LONGEST = 10_000;
const sum = (weights) => weights.reduce((total, weight) => total + weight, 0);

export function Memory({ params }) {
  return html`
    <${Heading} title="See the memory">Choose a character to see where each layer looks when it has read it.<//>
    <${WithModels} chosen=${params.checkpoint} prefer=${(model) => model.preset === "compressive"}>
      ${(models, chosen) => html`<${Inspector} ...${{ models, chosen }} />`}
    <//>`;
}

function Inspector({ models, chosen }) {
  const [text, setText] = useState("");
  const [pointed, setPointed] = useState(null);
  const [layers, setLayers] = useState(null);
  const checkpoint = useCheckpoint(chosen);
  const action = useAction();
  const characters = useMemo(() => [...text.normalize("NFC")], [text]);
  const cursor = Math.min(pointed ?? Infinity, characters.length - 1);

  const write = () => action.run(async () => {
    const { data } = await post("generate", { checkpoint: chosen, max_chars: 400, temperature: 0.8, check_copies: false });
    setText(data[0].text);
    setPointed(null);
  });
  useEffect(() => {
    if (!text) write();
  }, [chosen]);
  useEffect(() => {
    let wanted = cursor >= 0;
    const look = async () => {
      const { data } = await post("attention", { checkpoint: chosen, text: characters.slice(0, cursor + 1).join("") });
      if (wanted) setLayers(data);
    };
    const timer = wanted && setTimeout(() => action.run(look), 120);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [chosen, characters, cursor]);

  // The segment and the memory hold one slot for each character, back from the chosen one.
  const [segment, memory] = [layers?.[0].segment.length ?? 0, layers?.[0].memory.length ?? 0];
  const classOf = (index) => (index > cursor ? "unread" : cursor - index < segment ? "in-segment" : cursor - index < segment + memory ? "in-memory" : "");
  const plain = checkpoint.data && !["xl", "compressive"].includes(checkpoint.data.preset);
  return html`
    <section class="card">
      <${Picker} models=${models} value=${chosen} checkpoint=${checkpoint} onChange=${(id) => amend("memory", { checkpoint: id })} />
      ${plain && html`<p class="notice">Train with the preset “compressive”, under Advanced, for a model that has both memories.</p>`}
      <details>
        <summary>Use your own text</summary>
        <${Field} label="Text to read" rows="4" maxlength=${LONGEST} value=${text} onChange=${setText} />
        <div class="actions"><button onClick=${write}>Let the model write one</button></div>
      </details>
      <${Characters} label="Choose a character" pointBy="onClick" look="${cursor}/${segment}/${memory}" onPoint=${setPointed} ...${{ characters, classOf, cursor }} />
      <${Problem} error=${action.error} />
    </section>
    ${layers && cursor >= 0 && html`<section class="card">
      <h2>Attention from <kbd>${visible(characters[cursor])}</kbd>, character ${cursor + 1}</h2>
      <${Table} label="Attention by layer" columns=${["Layer", "Shares", ...Object.entries(PARTS).map(([part, name]) => html`<i class="key ${part}"></i>${name}`), "Slot by slot, oldest first"]}>
        ${layers.map((layer) => html`<tr>
          <td>${layer.layer + 1}</td>
          <td><div class="shares">${Object.keys(PARTS).map((part) => html`<i class=${part} style=${{ flexGrow: 100 * sum(layer[part]) }}></i>`)}</div></td>
          ${Object.keys(PARTS).map((part) => html`<td>${layer[part].length ? percent(sum(layer[part])) : "–"}</td>`)}
          <td><${Slots} layer=${layer} /></td>
        </tr>`)}
      <//>
    </section>`}`;
}

function Slots({ layer }) {
  const slots = Object.keys(PARTS).flatMap((part) => layer[part].map((weight) => ({ part, weight })));
  const most = Math.max(...slots.map(({ weight }) => weight));
  return html`<svg class="slots" viewBox="0 0 ${slots.length} 1" preserveAspectRatio="none" aria-hidden="true">
    ${slots.map(({ part, weight }, x) => html`<rect class=${part} x=${x} width="0.9" y=${1 - weight / most} height=${weight / most} />`)}
  </svg>`;
}
