// The REST API. Streams use fetch, since EventSource cannot send the token.

export class SignedOut extends Error {}

export function signIn(token) {
  localStorage.setItem("token", token);
}

// The link from `charloom up` holds the token in its fragment, which no server or log sees.
export function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    signIn(token);
    history.replaceState(null, "", location.pathname);
  }
}

async function request(path, { headers, ...options } = {}) {
  const token = localStorage.getItem("token");
  if (!token) throw new SignedOut();
  const response = await fetch(`v1/${path}`, {
    ...options,
    headers: { ...headers, Authorization: `Bearer ${token}` },
  });
  if (response.status === 401) {
    localStorage.removeItem("token");
    throw new SignedOut("That token is not this server's.");
  }
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

export async function list(path) {
  return (await (await request(`${path}?limit=1000`)).json()).data;
}

export async function* generate(options, signal) {
  const response = await request("generate", {
    method: "POST",
    headers: { "Content-Type": "application/json", Accept: "text/plain" },
    body: JSON.stringify(options),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let part = await reader.read(); !part.done; part = await reader.read()) yield part.value;
}
