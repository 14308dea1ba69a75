// A layer's frames: their map, their contact sheet, and one frame with its log.

import { frameRoute, numberIn, withQuery } from "./address.js";
import { h } from "./dom.js";
import { picture, when } from "./parts.js";
import { FRAME_STATES, counted, duration, joined, number, stateWord } from "./words.js";

const NEAR_THE_END_PX = 24;

let isJustChosen = false;

export function framesOf(context, job, layer) {
  const { live, place, pin } = context;
  const [first, last, frame] = ["first", "last", "frame"].map((key) => numberIn(place.query[key]));
  const stretch = { job: job.id, layer: layer.name, first, last };
  const map = live.use({ kind: "map", ...stretch });
  if (frame === undefined && map?.telling != null) pin({ frame: map.telling });
  const isZoomed = first !== undefined || last !== undefined;
  return h("div.stack", { key: layer.name, onclick: noteChoice },
    h("section.card",
      h("div.spread",
        h("h2", `Frames of ${layer.name}`),
        isZoomed && h("a", { href: withQuery(place, { first: null, last: null }) }, "Show the whole layer"),
      ),
      when(map, (shown) => frameMap(place, shown, frame, layer.chunk > 1 ? "chunk" : "frame")),
    ),
    frame !== undefined && oneFrame(context, job, layer, frame),
    layer.check_pictures && h("section.card",
      h("h2", "Pictures"),
      when(live.use({ kind: "sheet", ...stretch }), (shown) => sheet(place, job, shown, frame)),
    ),
  );
}

function frameMap(place, { size, cells }, chosen, unit) {
  if (!cells.length) return h("p.quiet", "The layer has no frames there.");
  const chosenIndex = cells.findIndex(([first, last]) => first <= chosen && chosen <= last);
  const cell = ([first, last, state], index) => {
    const text = first === last ? `Frame ${first}: ${stateWord(state)}` : `Frames ${first} to ${last}: ${stateWord(state)}`;
    return h("a", {
      class: state, title: text, "aria-label": text, "aria-current": index === chosenIndex && "true",
      href: withQuery(place, size === 1 ? { frame: first } : { first, last, frame: null }),
      tabindex: index === Math.max(chosenIndex, 0) ? 0 : -1,
    });
  };
  const present = FRAME_STATES.filter((state) => cells.some((each) => each[2] === state));
  const blocks = `Each square is ${counted(size, unit)}, coloured by the one that most needs a look. Choose one to see them.`;
  return h("div",
    h("div.map", { class: size === 1 && "single", role: "group", "aria-label": "Frames. Arrow keys move among them.", onkeydown: moveFocus }, cells.map(cell)),
    h("p.legend",
      present.map((state) => h("span", h("i", { class: state }), stateWord(state))),
      h("span.quiet", `${cells[0][0]} to ${cells.at(-1)[1]}. ${size > 1 ? blocks : ""}`),
    ),
  );
}

function moveFocus(event) {
  const cells = [...event.currentTarget.children];
  const across = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const index = cells.indexOf(event.target);
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -index, End: cells.length - 1 - index };
  if (event.key in steps && !event.altKey) {
    event.preventDefault();
    cells[index + steps[event.key]]?.focus();
  }
}

function sheet(place, job, { pictures, total }, chosen) {
  if (!total) return h("p.quiet", "No picture has been made yet.");
  const tile = ({ layer, frame, path, attempt, problems, detail }) => h("li", { key: frame },
    h("a", { href: withQuery(place, { frame }), title: detail, class: problems.length > 0 && "bad", "aria-current": frame === chosen && "true" },
      h("div.cover", picture(`${frameRoute(job.id, layer, frame)}/thumbnail?${new URLSearchParams({ path, attempt })}`, "")),
      joined(String(frame), problems.join(", ")),
    ),
  );
  return h("div",
    h("ul.sheet", pictures.map(tile)),
    total > pictures.length && h("p.quiet", `These are ${pictures.length} of ${number(total)}: bad ones, and others from all along.`),
  );
}

function oneFrame({ live, mayChange, command, confirm }, job, layer, chosen) {
  const retry = ({ frame, state }) => {
    const body = { layer: layer.name, frames: frame };
    const act = () => command(`Frame ${frame} will run again.`, "POST", `api/v1/jobs/${job.id}/retry`, body);
    if (state === "dead") act();
    else confirm(`Frame ${frame} is ${stateWord(state)}. Run it again from its start?`, "Run again", act);
  };
  const reading = live.use({ kind: "frame", job: job.id, layer: layer.name, frame: chosen });
  const props = { "aria-label": "The chosen frame", afterDraw: reading && bringIntoSight };
  return h("section.card", props, when(reading, ({ frame, log, is_cut: isCut, unavailable }) => h("div",
    h("div.spread",
      h("div",
        h("h2", `Frame ${frame.chunk}: ${frame.parked ? "parked" : stateWord(frame.state)}`),
        h("div.quiet", facts(frame)),
      ),
      frame.attempts > 0 && h("div.controls",
        h("a.button", { href: `${frameRoute(job.id, layer.name, frame.frame)}/log`, target: "_blank" }, "Whole log"),
        mayChange && h("button", { onclick: () => retry(frame) }, "Retry this frame"),
      ),
    ),
    frame.reason && h("p.bad", frame.reason),
    unavailable && h("p.quiet", `Only the last lines can be shown: ${unavailable}.`),
    frame.attempts > 0 && h("pre.log", { tabindex: 0, "aria-label": "Log", onscroll: notePlace, afterDraw: follow }, isCut && "…\n", log),
  )));
}

function noteChoice({ target }) {
  isJustChosen = Boolean(target.closest(".map.single a, .sheet a"));
}

/** On a phone, the frame that was chosen is far from its square or its picture. */
function bringIntoSight(section) {
  if (isJustChosen) section.scrollIntoView({ block: "nearest" });
  isJustChosen = false;
}

function facts(frame) {
  if (!frame.attempts) return "It has not run yet.";
  return joined(
    `Attempt ${frame.attempts} on ${frame.host}`,
    frame.run_seconds !== null && duration(frame.run_seconds),
    frame.state === "running" && frame.progress !== null && `${Math.round(frame.progress * 100)}%`,
    frame.exit_code && `exit code ${frame.exit_code}`,
    ...Object.entries(frame.parameters).map(([name, value]) => `${name}=${value}`),
  );
}

function notePlace({ target }) {
  target.isScrolledBack = target.scrollHeight - target.scrollTop - target.clientHeight > NEAR_THE_END_PX;
}

/** Keeps the log's end in sight, unless its reader has scrolled back. */
function follow(log) {
  if (!log.isScrolledBack) log.scrollTop = log.scrollHeight;
}
