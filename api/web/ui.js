// What every view uses: templates, loading, links and a few small components.

import { h } from "preact";
import { useEffect, useId, useRef, useState } from "./vendor/hooks.mjs";
import htm from "./vendor/htm.mjs";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.mjs";
export const html = htm.bind(h);

export const count = (number) => number.toLocaleString("en");
export const fixed = (number, digits = 3) => (number == null ? "–" : number.toFixed(digits));
export const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
export const visible = (character) => ({ "": "end", " ": "␣", "\n": "↵", "\t": "⇥" })[character] ?? character;
export const isActive = (job) => ["queued", "running"].includes(job?.status);
export const pause = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function link(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return `#/${path}${query.size ? `?${query}` : ""}`;
}

export const go = (path, params) => (location.hash = link(path, params));

// Changes the address without adding to the history.
export const amend = (path, params) => location.replace(link(path, params));

// Loads when `keys` change, and again every so many seconds for as long as `every(data)` gives some.
export function useLoad(load, keys, every = () => 0) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const key = JSON.stringify(keys);
  useEffect(() => {
    let timer, live = true;
    async function run() {
      let seconds;
      try {
        const data = await load();
        if (live) setState({ key, data });
        seconds = every(data);
      } catch (error) {
        if (live) setState((old) => ({ key, error, data: old.key === key ? old.data : undefined }));
        seconds = !error.status || error.status >= 500 ? 2 : 0;
      }
      if (live && seconds) timer = setTimeout(run, 1000 * seconds);
    }
    run();
    return () => {
      live = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key ? state : {}), reload: () => setRound((n) => n + 1) };
}

// Something that the user sets off: `run(work)` tracks whether it is busy, and how it failed.
export function useAction() {
  const [state, setState] = useState({});
  const newest = useRef(0);
  async function run(work) {
    const turn = ++newest.current;
    setState({ busy: true });
    const error = await work().then(() => null, (failure) => failure);
    if (turn === newest.current) setState({ error: error?.name === "AbortError" ? null : error });
  }
  const submit = (work) => (event) => {
    event.preventDefault();
    run(work);
  };
  return { ...state, run, submit };
}

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;
export const Status = ({ of }) => html`<span class="badge ${of.status}">${of.stop_as ? "saving" : of.status}</span>`;
export const Empty = ({ children }) => html`<div class="empty">${children}</div>`;

export const Heading = ({ title, children }) => html`
  <header class="heading"><h1 tabindex="-1">${title}</h1>${children && html`<p>${children}</p>`}</header>`;

export function Loaded({ from, children }) {
  if (from.data === undefined && !from.error) return html`<p class="loading" role="status">Loading…</p>`;
  return html`<${Problem} error=${from.error} />${from.data !== undefined && children(from.data)}`;
}

// A labelled control. With `choices` it is a list of [value, text]; with `rows`, a text area.
export function Field({ label, hint, error, choices, onChange, ...attributes }) {
  const id = useId();
  const Tag = choices ? "select" : attributes.rows ? "textarea" : "input";
  const note = error?.message ?? hint;
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <${Tag} id=${id} aria-invalid=${Boolean(error)} aria-describedby=${note ? `${id}-note` : undefined}
      onInput=${(event) => onChange(event.target.value)} ...${attributes}>
      ${choices?.map(([value, text]) => html`<option value=${value}>${text ?? value}</option>`)}
    <//>
    ${note && html`<small id="${id}-note" class=${error ? "wrong" : ""} role=${error ? "alert" : undefined}>${note}</small>`}
  </div>`;
}

export const Check = ({ label, checked, onChange }) => html`
  <label class="check"><input type="checkbox" checked=${checked} onChange=${(e) => onChange(e.target.checked)} />${label}</label>`;

export const FileButton = ({ label, onFiles, primary, ...attributes }) => html`
  <label class="button ${primary ? "primary" : ""}">${label}
    <input class="unseen" type="file" ...${attributes} onChange=${({ target }) => {
      if (target.files.length) onFiles([...target.files]);
      target.value = "";
    }} />
  </label>`;

export const Table = ({ label, columns, children }) => html`
  <div class="scroll" role="region" aria-label=${label} tabindex="0">
    <table><thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead><tbody>${children}</tbody></table>
  </div>`;

export const Facts = ({ facts }) => html`<dl class="facts">
  ${Object.entries(facts).map(([name, value]) => value != null && html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
</dl>`;
