// One checkpoint's answer to one request, as it streams.

import { ApiError, events, save } from "../api.js";
import { count, html, percent, Problem, useAction, useEffect, useMemo, useRef, useState, visible } from "../ui.js";
import { Characters, surprise } from "./characters.js";

const RECORDS_SHOWN = 1000;

export function Output({ title, body, records, signal, onEnd, onWarmer }) {
  const action = useAction();
  const [, redraw] = useState(0);
  const card = useRef(null);
  useEffect(() => void card.current.scrollIntoView({ block: "nearest" }), []);
  // These grow in place: copying them for each piece would cost more than all else.
  const got = useMemo(() => {
    const prompt = [...(body.prompt ?? "")];
    return { lead: prompt.length, characters: prompt, odds: [], texts: [], reply: null };
  }, [body]);

  useEffect(() => {
    action.run(async () => {
      try {
        for await (const batch of events("generate", { json: body, signal })) {
          for (const { name, data } of batch) {
            if (name === "done") got.reply = data;
            else if (records) got.texts[data.index] = (got.texts[data.index] ?? body.prompt ?? "") + data.text;
            else {
              for (const character of data.text) got.characters.push(character);
              for (const odds of data.logprobs ?? []) got.odds.push(odds);
            }
          }
          redraw((n) => n + 1);
        }
        if (!got.reply) throw new ApiError("The server stopped before the text was finished.");
      } finally {
        onEnd();
      }
    });
  }, [body]);

  const looped = got.reply?.data.some((sample) => sample.loop);
  const alike = got.reply && records && body.n > 1 && !body.temperature;
  return html`<section ref=${card} class="card output" aria-label=${title} aria-busy=${Boolean(action.busy)}>
    <h2>${title}</h2>
    <${Problem} error=${action.error} />
    ${records ? html`<${Records} got=${got} />` : html`<${Prose} got=${got} coloured=${"logprobs" in body} />`}
    ${(looped || alike) && body.temperature < 0.8 && html`<p class="notice">
      ${looped ? "The text fell into a loop." : "Greedy records are all alike."} A little chance helps.
      <button type="button" onClick=${onWarmer}>Try temperature 0.8</button></p>`}
  </section>`;
}

function Prose({ got, coloured }) {
  const [cursor, setCursor] = useState(null);
  const copy = got.reply?.data[0].longest_copy;
  function classOf(index) {
    const at = index - got.lead;
    if (at < 0) return "prompt";
    const copied = copy && at >= copy.start && at < copy.start + copy.length;
    return `${got.odds[at] ? surprise(got.odds[at].logprob) : ""}${copied ? " copied" : ""}`;
  }
  const odds = cursor == null ? null : got.odds[cursor - got.lead];
  const chosen = got.characters[cursor];
  return html`
    <${Characters} label="Generated text" characters=${got.characters} classOf=${classOf} look=${copy} cursor=${cursor} onPoint=${setCursor} />
    ${coloured && html`<p class="odds" role="status">
      ${odds
        ? Object.entries({ ...odds.top, [chosen]: odds.logprob }).sort((a, b) => b[1] - a[1]).map(([character, logprob]) => html`
          <span class=${character === chosen ? "chosen" : ""}><kbd>${visible(character)}</kbd> ${percent(Math.exp(logprob))}</span>`)
        : "More colour means less likely. Point at a character, or use the arrow keys, to see the alternatives."}
    </p>`}
    ${copy?.length > 0 && html`<small><span class="copied">Underlined</span>: the longest passage that is in the training text, ${count(copy.length)} characters.</small>`}`;
}

function Records({ got }) {
  const samples = got.reply?.data ?? [];
  const mark = (copied) => copied != null && html`<span class="badge ${copied ? "paused" : "succeeded"}">${copied ? "copied" : "new"}</span>`;
  const blocks = got.texts.some((text) => text.includes("\n"));
  const download = () => save(new Blob([got.texts.join(blocks ? "\n\n" : "\n"), "\n"]), "samples.txt");
  const roomy = got.texts.slice(0, 50).some((text) => text.length > 24);
  return html`
    <ul class="records ${roomy ? "roomy" : ""}" tabindex="0" aria-label="Generated records">
      ${got.texts.slice(0, RECORDS_SHOWN).map((text, index) => html`<li><span>${text}</span>${mark(samples[index]?.copied)}</li>`)}
    </ul>
    ${got.reply?.shortfall > 0 && html`<p class="notice">Only ${count(samples.length)} new records came of ${count(got.reply.tries)} tries.</p>`}
    ${got.texts.length > 0 && html`<div class="actions"><button type="button" onClick=${download}>Download ${count(got.texts.length)}</button></div>`}`;
}
