// Where the text comes from, and how it was read.

import { get, post, remove, upload } from "../api.js";
import { count, Facts, Field, FileButton, html, Problem, useAction, useLoad, useRef, useState } from "../ui.js";

const UNITS = [["", "Decide for me"], ["text", "One continuous text"], ["line", "A record on each line"], ["block", "Records between blank lines"]];
const READ_AS = { text: "continuous text", line: "one record a line", block: "blocks" };

export function Source({ dataset, onDataset, learning = true }) {
  const action = useAction();
  const [files, setFiles] = useState(null);
  const [options, setOptions] = useState({ unit: "", column: "" });
  const [pasted, setPasted] = useState("");
  const [over, setOver] = useState(false);
  const draft = useRef(null);
  const examples = useLoad(() => get("examples"), []);
  const stored = useLoad(() => get("datasets?limit=100"), []);

  function choose(find, chosenFiles = null, chosenOptions = { unit: "", column: "" }) {
    // Reading the same files another way replaces the dataset that they made a moment ago.
    const replaced = chosenFiles && chosenFiles === files ? draft.current : null;
    setFiles(chosenFiles);
    setOptions(chosenOptions);
    onDataset(null);
    action.run(async () => {
      const made = await find();
      draft.current = made.id;
      onDataset(made);
      if (replaced) await remove(`datasets/${replaced}`);
    });
  }
  const read = (chosen, how) => choose(() => upload("datasets", chosen, how), chosen, how);
  function drop(event) {
    event.preventDefault();
    setOver(false);
    if (event.dataTransfer.files.length) read([...event.dataTransfer.files]);
  }
  const hover = (state) => (event) => {
    event.preventDefault();
    setOver(state);
  };
  const wrong = (param) => (files && action.error?.param === param ? action.error : null);
  const tabular = files && (options.column || wrong("column") || dataset?.files.some((file) => file.column));

  return html`
    <div class="drop ${over ? "over" : ""} ${dataset ? "used" : ""}" onDragOver=${hover(true)} onDragLeave=${hover(false)} onDrop=${drop}>
      <p><strong>Drop text files here</strong><span><br />Prose, a list of names, a CSV or a spreadsheet</span></p>
      <${FileButton} label="Choose files" multiple primary=${!dataset} onFiles=${(chosen) => read(chosen)} />
      <p class="examples">or try
        ${examples.data?.data.map(({ id, description }) => html`
          <button type="button" class="chip" title=${description} onClick=${() => choose(() => post(`examples/${id}`))}>${id}</button>`)}
      </p>
    </div>
    <details>
      <summary>Paste text, or use a stored dataset</summary>
      <${Field} label="Your text" rows="5" value=${pasted} onChange=${setPasted} />
      <div class="actions">
        <button type="button" disabled=${!pasted.trim()} onClick=${() => read([new File([pasted], "Pasted text")])}>Use this text</button>
      </div>
      <${Field} label="Stored dataset" value=${files ? "" : (dataset?.id ?? "")} onChange=${(id) => id && choose(() => get(`datasets/${id}`))}
        choices=${[["", "Choose…"], ...(stored.data?.data ?? []).map((row) => [row.id, `${row.name} · ${count(row.characters)} characters`])]} />
    </details>
    ${action.busy && html`<p class="loading" role="status">Reading…</p>`}
    ${!wrong("column") && !wrong("unit") && html`<${Problem} error=${action.error} />`}
    ${dataset && html`<${Reading} dataset=${dataset} />`}
    ${learning && files && dataset?.suggested_unit && html`<p class="notice">This looks like a list.
      <button type="button" onClick=${() => read(files, { ...options, unit: "line" })}>Learn each line as a record</button></p>`}
    ${files && html`<div class="row">
      <${Field} label="Read as" choices=${UNITS} value=${options.unit} error=${wrong("unit")} onChange=${(unit) => read(files, { ...options, unit })} />
      ${tabular && html`<${Field} label="Column" value=${options.column} error=${wrong("column")} placeholder=${dataset?.files[0].column ?? ""}
        onChange=${(column) => setOptions({ ...options, column })}
        onKeyDown=${(event) => event.key === "Enter" && (event.preventDefault(), read(files, options))} />
        <button type="button" class="beside" onClick=${() => read(files, options)}>Read this column</button>`}
    </div>`}`;
}

function Reading({ dataset }) {
  const skipped = dataset.files.reduce((sum, file) => sum + file.skipped, 0);
  const facts = {
    Characters: count(dataset.characters),
    Records: dataset.records ? count(dataset.records) : null,
    Distinct: count(dataset.vocabulary_size + dataset.rare_characters),
    Encoding: [...new Set(dataset.files.map((file) => file.encoding))].join(", ") || null,
    "Rows skipped": skipped ? count(skipped) : null,
  };
  return html`<section class="reading" aria-label="How it was read">
    <p><strong>${dataset.name}</strong>, read as ${READ_AS[dataset.unit]}</p>
    <${Facts} facts=${facts} />
    <pre tabindex="0">${dataset.preview.join(dataset.unit === "block" ? "\n\n" : "\n")}</pre>
  </section>`;
}
