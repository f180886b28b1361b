// A job's events by kind: the thinned past, then the live stream, across lost connections.

import { events, get } from "../api.js";
import { pause, useEffect, useState } from "../ui.js";

const KINDS = ["metrics", "estimate", "checkpoint", "sample"];
const MOST_POINTS = 4000;

function add(history, { name, data, id }) {
  history.last_event_id = id;
  if (!KINDS.includes(name)) return;
  // After a crash, the steps since the last checkpoint are taken again.
  if (name === "metrics" && data.step <= history.metrics.at(-1)?.step) {
    for (const kind of KINDS) history[kind] = history[kind].filter((old) => old.step < data.step);
  }
  if (history[name].length > MOST_POINTS) history[name] = history[name].filter((_, index) => index % 2);
  history[name].push(data);
}

export function useHistory(job, active) {
  const [history, setHistory] = useState(null);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    (async () => {
      let known;
      while (!signal.aborted) {
        try {
          known ??= await get(`jobs/${job}/history`);
          if (!signal.aborted) setHistory({ ...known });
          if (!active) return;
          const headers = { "Last-Event-ID": known.last_event_id };
          for await (const batch of events(`jobs/${job}/events`, { headers, signal })) {
            for (const event of batch) add(known, event);
            setHistory({ ...known });
          }
        } catch (error) {
          if (error.status === 404) return;
        }
        await pause(1);
      }
    })();
    return () => leaving.abort();
  }, [job, active]);
  return history;
}

// One point for each step, the latest.
export const points = (rows, value) => [...new Map(rows.filter((row) => row[value] != null).map((row) => [row.step, row[value]]))];
