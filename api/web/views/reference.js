// The API reference, from the server's OpenAPI document.

import { download, get } from "../api.js";
import { Heading, html, Loaded, Table, useLoad } from "../ui.js";

const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<", maxLength: "length ≤", maxItems: "items ≤" };

export function Reference() {
  const from = useLoad(() => get("../openapi.json"), []);
  return html`
    <${Heading} title="API reference">
      Send <code>Authorization: Bearer TOKEN</code>; <code>charloom token</code> prints it. ${" "}
      <button class="quiet" onClick=${() => download("../openapi.json", "openapi.json")}>Download OpenAPI</button>
    <//>
    <${Loaded} from=${from}>${(api) => {
      const routes = Object.entries(api.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, route]) => ({ path, method, ...route })));
      return Object.entries(Object.groupBy(routes, (route) => route.tags[0])).map(([tag, own]) => html`
        <section class="card"><h2 class="verb">${tag}</h2><div>${own.map((route) => html`<${Route} route=${route} schemas=${api.components.schemas} />`)}</div></section>`);
    }}<//>`;
}

function Route({ route, schemas }) {
  const resolve = (schema) => (schema.$ref ? (schemas[schema.$ref.split("/").at(-1)] ?? {}) : schema);
  const kinds = (schema) => (schema.anyOf ?? [schema]).map(resolve).filter(({ type }) => type !== "null");

  function describe(schema) {
    return kinds(schema).map((kind) => {
      if (kind.enum) return kind.enum.join(" | ");
      const bounds = Object.entries(BOUNDS).filter(([name]) => name in kind).map(([name, sign]) => `${sign} ${kind[name]}`);
      return [kind.items ? `list of ${describe(kind.items)}` : (kind.format ?? kind.type ?? "any"), ...bounds].join(", ");
    }).join(" or ");
  }

  // Nested objects are listed by their dotted names.
  function flatten(schema, prefix = "") {
    const [{ properties = {}, required = [], items } = {}] = kinds(schema);
    if (items) return flatten(items, prefix);
    return Object.entries(properties).flatMap(([name, own]) => [
      { name: prefix + name, schema: own, required: required.includes(name) },
      ...flatten(own, `${prefix}${name}.`),
    ]);
  }

  const body = (part) => flatten(Object.values(part?.content ?? {})[0]?.schema ?? {});
  const table = (title, rows, note) => rows.length > 0 && html`
    <${Table} label="${title} of ${route.method} ${route.path}" columns=${[title, "Type", ...(note ? ["Default"] : [])]}>
      ${rows.map((row) => html`<tr><td><code>${row.name}</code></td><td class="wraps">${describe(row.schema)}</td>${note && html`<td>${note(row)}</td>`}</tr>`)}
    <//>`;
  const reply = Object.entries(route.responses).find(([status]) => status.startsWith("2"))[1];
  return html`<details class="route">
    <summary><b>${route.method.toUpperCase()}</b> <code>${route.path}</code> <span>${route.summary}</span></summary>
    ${route.description && html`<p>${route.description}</p>`}
    ${table("Request", [...(route.parameters ?? []), ...body(route.requestBody)], (row) => (row.required ? "required" : JSON.stringify(row.schema.default)))}
    ${table("Reply", body(reply))}
  </details>`;
}
