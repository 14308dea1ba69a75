// The pieces that several pages have.

import { h } from "./dom.js";
import { FRAME_STATES, counted, isFinished, progress, sum } from "./words.js";

/** Draws a reading once it has come, or else says why it has not. */
export function when(reading, drawReading) {
  if (!reading) return h("p.quiet", { "aria-busy": "true" }, "Loading…");
  return reading.error ? h("p.bad", { role: "alert" }, sentence(reading.error)) : drawReading(reading);
}

export function badges(job) {
  return h("span.badges",
    h("span.badge", { class: job.state }, job.state),
    job.parked && h("span.badge.paused", "parked"),
    job.late && h("span.badge.failed", "late"),
    job.bad_pictures > 0 && h("span.badge.paused", counted(job.bad_pictures, "bad picture")),
  );
}

export function bar(counts) {
  const total = sum(Object.values(counts));
  const parts = FRAME_STATES.filter((state) => counts[state]).map((state) =>
    h("span", { key: state, class: state, "--share": counts[state] / total }));
  return h("span.bar", { role: "img", "aria-label": progress(counts) }, parts);
}

/** Draws a sentence of the farm's, with the commands in it set as code. */
export function sentence(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

export function picture(source, text) {
  const mark = (isBroken) => (event) => event.target.classList.toggle("broken", isBroken);
  return h("img", { loading: "lazy", src: source, alt: text, onerror: mark(true), onload: mark(false) });
}

/** Returns the causes of a job's dead frames and the reasons for its waits, once they are known. */
export function reasonsOf(live, job) {
  const { dead, waiting, depend, held, running } = job.frames;
  const waits = !isFinished(job) && waiting + depend + held > 0;
  if (!dead && !waits) return { failures: [], waits: [] };
  const phase = [job.state, dead > 0, running > 0].join();
  const reading = live.use({ kind: "reasons", job: job.id, phase });
  return { failures: reading?.failures ?? [], waits: reading?.waits ?? [] };
}

export function table(headings, rows) {
  const cells = (tag, values) => values.map((value) => h(tag, value));
  return h("div.scrolls", { tabindex: 0 },
    h("table",
      h("thead", h("tr", cells("th", headings))),
      h("tbody", rows.map((row) => h("tr", cells("td", row)))),
    ),
  );
}
