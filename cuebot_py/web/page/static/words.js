// Numbers, times and states, in words.

export const FRAME_STATES = ["succeeded", "eaten", "dead", "held", "running", "waiting", "depend"];
const STATE_WORDS = { succeeded: "done", depend: "waiting for others" };

export const stateWord = (state) => STATE_WORDS[state] ?? state;
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const isFinished = (job) => job.finished_at !== null;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(seconds) {
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${Math.round(minutes / 60 / 24)} days`;
}

/** Words a time in the reader's zone, with its day unless that is today. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { weekday: "short", day: "numeric", month: "short" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
}

export function progress(counts, isChunked) {
  const total = counted(sum(Object.values(counts)), isChunked ? "chunk" : "frame");
  const others = ["running", "dead", "eaten", "held"].filter((state) => counts[state]);
  const done = `${number(counts.succeeded)} of ${total} done`;
  return [done, ...others.map((state) => `${number(counts[state])} ${state}`)].join(", ");
}

/** Says when a job has finished, or should. */
export function outlook(job) {
  const due = job.due && `due ${clock(job.due)}`;
  if (isFinished(job)) return joined(`Ended ${clock(job.finished_at)}`, due);
  if (job.state === "paused" || job.parked) return joined("On hold", due);
  if (job.stuck) return joined("Cannot finish as things stand", due);
  if (!job.expected_at) return joined("No forecast yet", due);
  const left = (new Date(job.expected_at) - Date.now()) / 1000;
  const when = left < 1 ? "any moment now" : `in about ${duration(left)}, at ${clock(job.expected_at)}`;
  return joined(`${job.frames.dead ? "Ends" : "Ready"} ${when}`, due);
}
