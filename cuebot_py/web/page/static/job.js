// One job: how it stands, what can be done with it, and its layers.

import { addressOf, withQuery } from "./address.js";
import { h } from "./dom.js";
import { framesOf } from "./frames.js";
import { badges, bar, reasonsOf, sentence, when } from "./parts.js";
import { clock, counted, duration, isFinished, joined, outlook, progress } from "./words.js";

export function jobPage(context) {
  const { live, place, replace } = context;
  const reading = live.use({ kind: "job", job: place.job });
  if (reading?.job && reading.job.id !== place.job) {
    // A name may come to mean another job, and an address that is shared must not.
    replace(addressOf({ ...place, job: reading.job.id }));
  }
  return [reading?.job?.name ?? "Job", when(reading, (shown) => whole(context, shown))];
}

function whole(context, { job, layers, forecast, history }) {
  const { place, session, pin } = context;
  const mayChange = session.may_change && [null, job.user].includes(session.confined_to);
  const layer = layers.find(({ name }) => name === place.query.layer) ?? mostTelling(layers);
  pin({ layer: layer.name });
  return h("div.stack", { key: job.id },
    h("div.heading",
      h("div",
        h("div.title", h("h1", job.name), badges(job)),
        h("div.quiet", joined(
          job.show, job.shot, job.user, `priority ${job.priority}`, `submitted ${clock(job.submitted_at)}`,
        )),
      ),
      mayChange && actions(context, job),
    ),
    h("section.card", { "aria-label": "Progress" },
      bar(job.frames),
      h("div.spread", h("strong", progress(job.frames, job.chunked)), h("span", outlook(job))),
      forecast && job.state !== "paused" && forecastNotes(forecast),
      reasons(context, job),
    ),
    layers.length > 1 && layerList(place, layers, layer),
    framesOf({ ...context, mayChange }, job, layer),
    h("section.card",
      h("h2", "History"),
      h("ul.history", history.toReversed().map((entry) => h("li", { key: entry.number },
        h("span.quiet", joined(clock(entry.at), entry.user)), h("span", entry.kind === "comment" ? entry.text : sentence(entry.text)),
      ))),
    ),
  );
}

function mostTelling(layers) {
  const having = (state) => layers.find((layer) => layer.frames[state]);
  return having("dead") ?? having("running") ?? layers.find((each) => each.check_pictures) ?? layers[0];
}

function actions({ command, confirm }, job) {
  const post = (verb, done) => () => command(done, "POST", `api/v1/jobs/${job.id}/${verb}`);
  const { dead, running, waiting, depend, held } = job.frames;
  const left = counted(running + waiting + depend + held, "unfinished frame");
  const setPriority = (event) => {
    event.preventDefault();
    const priority = event.target.elements.priority.valueAsNumber;
    command(`The priority is now ${priority}.`, "PATCH", `api/v1/jobs/${job.id}`, { priority });
  };
  const [verb, text, done] = job.state === "paused"
    ? ["resume", "Resume", "Resumed."]
    : ["pause", "Pause", "Paused. Frames that are running go on."];
  return h("div.controls",
    !isFinished(job) && h("form.controls", { onsubmit: setPriority },
      h("label", "Priority ", h("input", { type: "number", name: "priority", required: true, value: job.priority })),
      h("button", "Set"),
    ),
    !isFinished(job) && h("button", { onclick: post(verb, done) }, text),
    dead > 0 && h("button", { onclick: post("retry", "The dead frames will run again.") },
      `Retry ${counted(dead, "dead frame")}`),
    !isFinished(job) && h("button.danger", {
      onclick: () => confirm(`Kill ${job.name}, and give up its ${left}?`, "Kill", post("kill", "Killed.")),
    }, "Kill"),
  );
}

function forecastNotes({ finish_p90: p90, on_time: chance, bottleneck, remedy, note }) {
  const notes = [
    p90 && `Nine times in ten it ends by ${clock(p90)}.`,
    chance !== null && `Its chance of being on time is ${Math.round(chance * 100)}%.`,
    bottleneck, remedy, note,
  ];
  return h("p.quiet", sentence(notes.filter(Boolean).join(" ")));
}

function reasons({ live, place }, job) {
  const { failures, waits } = reasonsOf(live, job);
  const dead = failures.map(({ layer, count, frames, cause }) => {
    const href = addressOf({ ...place, query: { layer, frame: parseInt(frames) } });
    return h("li.bad", h("a", { href }, `${layer}, ${counted(count, "dead frame")}`), `: ${cause}`);
  });
  const waiting = waits.map(({ layer, frames, reason, summary, stuck }) =>
    h("li", { class: stuck && "bad" }, `${layer}, ${counted(frames, "frame")}. `, sentence(summary ?? reason)));
  return h("ul.reasons", dead, waiting);
}

function layerList(place, layers, chosen) {
  const item = ({ name, frames, chunk, paused, mean_seconds: mean }) => h("li", { key: name },
    h("a", { href: withQuery({ ...place, query: {} }, { layer: name }), "aria-current": name === chosen.name && "true" },
      h("strong", name),
      bar(frames),
      h("span.quiet", joined(progress(frames, chunk > 1), paused && "paused", mean && `${duration(mean)} each`)),
    ),
  );
  return h("section.card", h("h2", "Layers"), h("ul.layers", layers.map(item)));
}
