// The frame: signing in, the menu, and which view an address means.

import { render } from "preact";
import { setToken, token } from "./api.js";
import { Empty, Field, Heading, html, link, useEffect, useState } from "./ui.js";
import { Compare } from "./views/compare.js";
import { Experiment } from "./views/experiment.js";
import { Generate } from "./views/generate.js";
import { Library } from "./views/library.js";
import { Memory } from "./views/memory.js";
import { Reference } from "./views/reference.js";
import { Score } from "./views/score.js";
import { Train } from "./views/train.js";
import { Watch } from "./views/watch.js";

const MENU = { train: "Train", generate: "Generate", score: "Score", compare: "Compare", memory: "Memory", library: "Library", api: "API" };
const VIEWS = { train: Train, generate: Generate, score: Score, compare: Compare, memory: Memory, library: Library, api: Reference, jobs: Watch, experiments: Experiment };
const SECTIONS = { jobs: "train", experiments: "compare" };

function address() {
  // The link from `charloom up` holds the token in its fragment, which no server or log sees.
  if (location.hash.startsWith("#token=")) {
    localStorage.setItem("token", new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", location.pathname);
  }
  const [path, query] = location.hash.slice(2).split("?");
  const [view, id] = path.split("/");
  // Ids go into the paths of requests.
  const safe = (value) => value?.replace(/\W/g, "");
  const params = Object.fromEntries([...new URLSearchParams(query)].map(([name, value]) => [name, safe(value)]));
  return { view: view || "train", id: safe(id), params };
}

function SignIn({ reason }) {
  const [value, setValue] = useState("");
  const submit = (event) => {
    event.preventDefault();
    setToken(value.trim());
  };
  return html`<form class="card narrow" onSubmit=${submit}>
    <${Heading} title="Sign in">
      Open the link that <code>charloom up</code> printed, or paste the output of <code>charloom token</code>.
    <//>
    <${Field} label="Token" type="password" autocomplete="off" required pattern="[ -~]+" value=${value}
      onChange=${setValue} error=${reason ? { message: reason } : null} />
    <div class="actions"><button class="primary">Sign in</button></div>
  </form>`;
}

const Missing = () => html`<${Heading} title="No such page" /><${Empty}><a href=${link("train")}>Go to the start</a><//>`;

function App() {
  const [{ view, id, params, reason }, setState] = useState(address);
  useEffect(() => {
    const update = (event) => setState({ ...address(), reason: event.detail });
    for (const name of ["hashchange", "token"]) addEventListener(name, update);
  }, []);
  const section = SECTIONS[view] ?? view;
  useEffect(() => {
    document.title = `${MENU[section] ?? "Not found"} · Charloom`;
    document.querySelector("h1")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [view, id]);

  const View = Object.hasOwn(VIEWS, view) ? VIEWS[view] : Missing;
  // The model that is being looked at goes along from view to view.
  const checkpoint = view === "jobs" ? undefined : params.checkpoint;
  const item = ([path, name]) => html`
    <a href=${link(path, ["generate", "score", "memory"].includes(path) ? { checkpoint } : {})}
      aria-current=${path === section ? "page" : undefined}>${name}</a>`;
  return html`
    <header class="top">
      <a class="brand" href=${link("train")}><img src="static/icon.svg" alt="" width="20" height="20" />Charloom</a>
      ${token() && html`
        <nav aria-label="Main">${Object.entries(MENU).map(item)}</nav>
        <button class="quiet" onClick=${() => setToken(null)}>Sign out</button>`}
    </header>
    <main>${token() ? html`<${View} key=${`${view}/${id}`} id=${id} params=${params} />` : html`<${SignIn} reason=${reason} />`}</main>`;
}

render(html`<${App} />`, document.body.appendChild(document.createElement("div")));
