// The list of jobs.

import { addressOf, frameRoute, numberIn, withQuery } from "./address.js";
import { h } from "./dom.js";
import { badges, bar, picture, reasonsOf, sentence, when } from "./parts.js";
import { joined, outlook, progress } from "./words.js";

const STATES = { all: "Any state", unfinished: "Unfinished", finished: "Finished", failed: "Failed" };
const TYPING_MS = 250;

let typing;

export function jobsPage({ live, place, session, replace }) {
  const { user, search = "" } = place.query;
  const state = Object.hasOwn(STATES, place.query.state) ? place.query.state : "all";
  const cursor = numberIn(place.query.cursor);
  const title = !user ? "All jobs" : user === session.login ? "My jobs" : `Jobs of ${user}`;
  const narrow = (changes) => replace(withQuery(place, { ...changes, cursor: null }));
  const onTyping = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && narrow({ search: target.value }), TYPING_MS);
  };
  const reading = live.use({ kind: "jobs", user: user || undefined, search, state, cursor });
  const isNarrowed = search || state !== "all";
  return [title,
    h("div.heading",
      h("h1", title),
      h("div.controls", { role: "search" },
        h("input", {
          type: "search", id: "search", value: search, maxlength: 50, oninput: onTyping,
          placeholder: "Name, show or user", "aria-label": "Search the jobs",
        }),
        h("select", {
          value: state, "aria-label": "State",
          onchange: ({ target }) => narrow({ state: target.value === "all" ? null : target.value }),
        }, Object.entries(STATES).map(([value, text]) => h("option", { value }, text))),
      ),
    ),
    when(reading, ({ jobs, covers, next }) => h("div",
      !jobs.length && h("p.quiet", isNarrowed ? "No job matches." : "There are no jobs here yet."),
      h("ul.jobs", jobs.map((job) => row(live, job, covers[job.id]))),
      h("nav.controls", { "aria-label": "Pages" },
        cursor !== undefined && h("a.button", { href: withQuery(place, { cursor: null }) }, "Newest"),
        next !== null && h("a.button", { href: withQuery(place, { cursor: next }) }, "Older"),
      ),
    )),
  ];
}

function row(live, job, cover) {
  return h("li.card", { key: job.id },
    h("div.cover", cover && picture(`${frameRoute(job.id, cover.layer, cover.frame)}/thumbnail`, "")),
    h("div.what",
      h("div.title", h("a", { href: addressOf({ page: "jobs", job: job.id }) }, job.name), badges(job)),
      h("div.quiet", joined(job.show, job.shot, job.user)),
    ),
    h("div.how",
      bar(job.frames),
      h("div", progress(job.frames, job.chunked)),
      h("div.quiet", outlook(job)),
    ),
    chiefReason(live, job),
  );
}

/** A job that is at work and has lost no frame needs no reason, so none is asked for. */
function chiefReason(live, job) {
  if (job.state === "killed" || (job.frames.running && !job.frames.dead)) return null;
  const { failures: [failure], waits: [wait] } = reasonsOf(live, job);
  if (failure) return h("div.reason.bad", `${failure.cause} (${failure.layer})`);
  return wait && h("div.reason", { class: wait.stuck && "bad" }, sentence(wait.summary ?? wait.reason));
}
