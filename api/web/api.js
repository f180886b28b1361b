// The REST API. Streams use fetch, since EventSource cannot send the token.

export class ApiError extends Error {
  constructor(message, param = null, status = 0) {
    super(message);
    Object.assign(this, { param, status });
  }
}

export const token = () => localStorage.getItem("token");

export function setToken(value, reason = "") {
  if (value) localStorage.setItem("token", value);
  else localStorage.removeItem("token");
  dispatchEvent(new CustomEvent("token", { detail: reason }));
}

export const url = (path) => new URL(path, new URL("v1/", location.href)).href;

async function request(path, { json, headers, ...options } = {}) {
  headers = { ...headers, Authorization: `Bearer ${token()}` };
  if (json) {
    headers["Content-Type"] = "application/json";
    Object.assign(options, { method: "POST", body: JSON.stringify(json) });
  }
  const response = await fetch(url(path), { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new ApiError("The server cannot be reached.");
  });
  if (response.status === 401) setToken(null, "That token is not this server's.");
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered ${response.status}.`;
  throw new ApiError(message, error?.param, response.status);
}

export const get = async (path) => (await request(path)).json();
export const post = async (path, json = {}) => (await request(path, { json })).json();
export const remove = (path) => request(path, { method: "DELETE" });

export async function upload(path, files, fields = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) body.append(name, value);
  for (const file of files) body.append("file", file);
  return (await request(path, { method: "POST", body })).json();
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const download = async (path, name) => save(await (await request(path)).blob(), name);

// Yields the events of each chunk together, so that a caller draws once for all of them.
export async function* events(path, options) {
  const reader = (await request(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    const found = blocks.map(parse).filter((event) => event.data);
    const failure = found.find((event) => event.name === "error");
    if (failure) throw new ApiError(failure.data.error.message);
    yield found;
  }
}

function parse(block) {
  const field = (name) => block.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
  return { name: field("event"), id: field("id"), data: JSON.parse(field("data") ?? "null") };
}

export function curl(path, body) {
  const json = JSON.stringify(body).replaceAll("'", "\\u0027");
  return `curl -N ${url(path)} \\\n  -H "Authorization: Bearer $(charloom token)" \\\n  --json '${json}'`;
}
