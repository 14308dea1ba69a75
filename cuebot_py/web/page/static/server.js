// Every call to the server: single requests, and the one stream that keeps the views live.

const SILENCE_MS = 15_000;
const REQUEST_MS = 20_000;
const RETRY_MS = 2000;
const ADDING_MS = 3000;
const MOST_VIEWS = 40;

/** Makes a request. A failure is thrown, with the server's words and its `status` if it answered. */
export async function call(method, path, body) {
  const headers = { "Cuefarm-Page": "1", "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(REQUEST_MS);
  let response, answer;
  try {
    response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Error("The farm does not answer.");
  }
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.detail), { status: response.status });
}

/** Keeps the readings of the views that the page draws, and connects again when it must. */
export class Live {
  lostAt = null;
  #readings = new Map();
  #wanted = new Set();
  #streamed = [];
  #source = null;
  #openedAt = 0;
  #watchdog;
  #timer = null;

  constructor(onChange, onLoss) {
    this.onChange = onChange;
    this.onLoss = onLoss;
  }

  /** Returns a view's latest reading, or undefined until there is one. */
  use(view) {
    const key = JSON.stringify(view);
    this.#wanted.add(key);
    return this.#readings.get(key);
  }

  /** Calls a function that draws the page, and then asks for the views that it has used. */
  track(drawPage, isUrgent) {
    this.#wanted = new Set();
    drawPage();
    // A browser has few connections to one server, so a tab that is out of sight gives its own up.
    if (document.hidden || !this.#wanted.size) return this.#close();
    const lacks = [...this.#wanted].some((key) => !this.#streamed.includes(key));
    if (!lacks) return;
    const pause = this.lostAt ? RETRY_MS : isUrgent ? 0 : ADDING_MS;
    const wait = this.#openedAt + pause - Date.now();
    if (wait <= 0) this.#open(isUrgent ? [] : this.#streamed);
    else this.#timer ??= setTimeout(() => this.#open(this.#streamed), wait);
  }

  forget() {
    this.#close();
    this.#readings.clear();
    this.lostAt = null;
  }

  /** Opens a stream. It keeps `earlier` views too, so that one that comes and goes costs nothing. */
  #open(earlier) {
    this.#close();
    const keys = [...new Set([...this.#wanted, ...earlier])].slice(0, MOST_VIEWS);
    for (const key of this.#readings.keys()) if (!keys.includes(key)) this.#readings.delete(key);
    this.#streamed = keys;
    this.#openedAt = Date.now();
    this.#source = new EventSource(`page/live?views=${encodeURIComponent(`[${keys}]`)}`);
    this.#source.addEventListener("view", (event) => {
      const [index, reading] = JSON.parse(event.data);
      this.#readings.set(keys[index], reading);
      this.#hear();
    });
    this.#source.addEventListener("beat", () => this.#hear());
    this.#source.onerror = () => this.#lose();
    this.#watchdog = setTimeout(() => this.#lose(), SILENCE_MS);
  }

  #hear() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.#lose(), SILENCE_MS);
    this.lostAt = null;
    this.onChange();
  }

  #lose() {
    this.#close();
    this.lostAt ??= new Date();
    this.#openedAt = Date.now();
    this.onLoss();
  }

  #close() {
    this.#source?.close();
    clearTimeout(this.#watchdog);
    clearTimeout(this.#timer);
    this.#source = this.#timer = null;
    this.#streamed = [];
  }
}
