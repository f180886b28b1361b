// Every field of a job, drawn from the server's own schema.

import { get } from "../api.js";
import { Field, html, useLoad } from "../ui.js";

export const PRESETS = [["auto", "auto: sized to your text and time"], ["glu", "glu: the GLU transformer"], ["xl", "xl: Transformer-XL"], ["compressive", "compressive: the Compressive Transformer"]];
const SCHEMAS = { model: "ModelOverrides", training: "TrainingOverrides" };

// A list of { section, name, path, type, choices }.
export function useFields() {
  const { data } = useLoad(() => get("../openapi.json"), []);
  return Object.entries(data ? SCHEMAS : {}).flatMap(([section, schema]) =>
    Object.entries(data.components.schemas[schema].properties).map(([name, { anyOf: [kind] }]) => {
      const choices = kind.type === "boolean" ? ["true", "false"] : kind.enum;
      return { section, name, path: `${section}.${name}`, type: kind.type, choices };
    }),
  );
}

// What does not read as its type is sent as it is, for the server to explain.
export function typed(field, text) {
  if (field.type === "string") return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function overrides(fields, values) {
  const sections = { model: {}, training: {} };
  for (const field of fields) if (values[field.path]) sections[field.section][field.name] = typed(field, values[field.path]);
  return sections;
}

export const isFieldError = (fields, error) => fields.some((field) => field.path === error?.param);

export function Advanced({ fields, values, onChange, error, children }) {
  const control = ({ name, path, choices }) => html`
    <${Field} label=${name} value=${values[path] ?? ""} placeholder="auto" error=${error?.param === path ? error : null}
      choices=${choices && [["", "auto"], ...choices.map((choice) => [choice])]}
      onChange=${(value) => onChange({ ...values, [path]: value })} />`;
  const reveal = (details) => details && isFieldError(fields, error) && (details.open = true);
  return html`<details ref=${reveal}>
    <summary>Advanced</summary>
    ${children}
    ${Object.keys(SCHEMAS).map((section) => html`<fieldset>
      <legend>${section}</legend>
      <div class="grid">${fields.filter((field) => field.section === section).map(control)}</div>
    </fieldset>`)}
  </details>`;
}
