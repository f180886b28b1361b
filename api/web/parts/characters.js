// Text whose characters can be coloured and pointed at. Only what is on screen gets an element each.

import { html, useEffect, useMemo, useRef, useState } from "../ui.js";

const BLOCK = 600;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

export const surprise = (logprob) => `surprise-${[-0.7, -1.5, -3, -5].filter((bound) => logprob < bound).length}`;

// Blocks end after a line where they can, or else after a space.
function cut(characters, starts) {
  for (let start = starts.at(-1); characters.length > start + 3 * BLOCK; start = starts.at(-1)) {
    const reach = characters.slice(start + BLOCK, start + 3 * BLOCK);
    const at = ["\n", " "].map((end) => reach.indexOf(end)).find((found) => found >= 0) ?? 0;
    starts.push(start + BLOCK + at + 1);
  }
  return starts;
}

function Block({ characters, start, end, classOf, cursor, look }) {
  const element = useRef(null);
  const [seen, setSeen] = useState(start === 0);
  useEffect(() => {
    const watcher = new IntersectionObserver((entries) => setSeen(entries.at(-1).isIntersecting));
    watcher.observe(element.current);
    return () => watcher.disconnect();
  }, []);
  const content = useMemo(() => {
    const own = characters.slice(start, end);
    if (!seen) return own.join("");
    return own.map((character, offset) => {
      const index = start + offset;
      return html`<span data-index=${index} class="${classOf(index)}${index === cursor ? " cursor" : ""}">${character}</span>`;
    });
  }, [characters, end, seen, cursor, look]);
  return html`<div ref=${element}>${content}</div>`;
}

// `characters` may grow in place. `look` must change whenever `classOf` would answer otherwise.
export function Characters({ label, characters, classOf, look, cursor, onPoint, pointBy = "onPointerOver" }) {
  const starts = cut(characters, useMemo(() => [0], [characters]));
  const point = ({ target }) => target.dataset.index && onPoint(Number(target.dataset.index));
  const clamp = (index) => Math.max(0, Math.min(index, characters.length - 1));
  function move(event) {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    onPoint(clamp((cursor ?? 0) + MOVES[event.key]));
  }
  return html`<div class="text" role="group" aria-label=${label} tabindex="0" onKeyDown=${move}
    onFocus=${() => cursor == null && onPoint(0)} ...${{ [pointBy]: point }}>
    ${starts.map((start, number) => {
      const end = starts[number + 1] ?? characters.length;
      const own = cursor >= start && cursor < end ? cursor : null;
      return html`<${Block} key=${start} ...${{ characters, start, end, classOf, look }} cursor=${own} />`;
    })}
  </div>`;
}
