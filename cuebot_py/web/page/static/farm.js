// The farm at a glance: its cards, its queue, and who has used it.

import { addressOf } from "./address.js";
import { h } from "./dom.js";
import { table, when } from "./parts.js";
import { clock, counted, joined, number, sum } from "./words.js";

export function farmPage({ live }) {
  return ["The farm", h("div.heading", h("h1", "The farm")), when(live.use({ kind: "farm" }), whole)];
}

function whole({ samples, cards, queue, usage }) {
  const total = (key) => sum(queue.map((show) => show[key]));
  const now = samples.at(-1);
  const working = now?.gpus_used != null && `${number(now.gpus_used)} at work`;
  const late = total("late") && `${number(total("late"))} late`;
  const showLink = (show) => h("a", { href: addressOf({ page: "jobs", query: { search: show } }) }, show);
  return h("div.stack",
    now && h("div.figures",
      figure("GPUs booked", `${number(now.gpus_booked)} of ${number(now.gpus)}`, working, samples, "gpus_booked", now.gpus),
      figure("Cores booked", `${number(now.cores_booked)} of ${number(now.cores)}`, "", samples, "cores_booked", now.cores),
      figure("Frames running", number(now.frames_running), joined(counted(total("jobs"), "job"), late), samples, "frames_running", 0),
      figure("Waiting for a host", number(now.frames_waiting), "frames", samples, "frames_waiting", 0),
    ),
    section("Cards", "No host has a card.", ["Model", "Booked", "In service", "Out of service"],
      cards.map((each) => [each.model, number(each.booked), number(each.in_service), number(each.cards - each.in_service)])),
    section("The queue, by show", "No job is unfinished.", ["Show", "Jobs", "Running", "To do", "GPUs", "Cores"],
      queue.map((each) => [showLink(each.show), ...["jobs", "running", "waiting", "gpus", "cores"].map((key) => number(each[key]))])),
    section("The last seven days, by show", "Nothing has run.", ["Show", "GPU-hours booked", "GPU-hours used", "Core-hours booked"],
      usage.map((each) => [showLink(each.show), ...[each.gpu_hours_booked, each.gpu_hours_used, each.core_hours_booked].map(hours)])),
  );
}

const hours = (value) => (value === null ? "–" : number(value));

function section(title, ifNone, headings, rows) {
  return h("section.card", h("h2", title), rows.length ? table(headings, rows) : h("p.quiet", ifNone));
}

function figure(title, value, detail, samples, key, capacity) {
  const top = Math.max(capacity, ...samples.map((sample) => sample[key])) || 1;
  const [start, end] = [samples[0], samples.at(-1)].map((sample) => Date.parse(sample.at));
  const points = samples.map((sample) =>
    `${(100 * (Date.parse(sample.at) - start)) / (end - start || 1)},${31 - (30 * sample[key]) / top}`);
  return h("section.card",
    h("h2", title),
    h("div", h("strong", value), " ", h("span.quiet", detail)),
    h("svg", { viewBox: "0 0 100 32", preserveAspectRatio: "none", "aria-hidden": "true" },
      h("polygon", { points: `0,32 ${points.join(" ")} 100,32` }),
      h("polyline", { points: points.join(" ") }),
    ),
    h("div.quiet", `Since ${clock(start)}`),
  );
}
