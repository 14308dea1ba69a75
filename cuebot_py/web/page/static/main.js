// Signs in, chooses the page for the address, and draws it whenever something changes.

import { addressOf, currentPlace, withQuery } from "./address.js";
import { draw, h } from "./dom.js";
import { farmPage } from "./farm.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { sentence } from "./parts.js";
import { Live, call } from "./server.js";
import { clock } from "./words.js";

const NOTICE_MS = 5000;
const RETRY_MS = 2000;
const EAGER_MS = 2000;

const state = {
  session: undefined, // null once it is known that nobody is signed in
  refusal: "", // why nobody is
  trouble: "", // why the farm was lost
  notice: null,
  question: null,
  eagerUntil: 0, // just after its reader has acted, the page asks for new views at once
};
const live = new Live(redraw, checkSession);
let isDrawDue = false;

function redraw() {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    live.track(drawPage, Date.now() < state.eagerUntil);
  });
}

function redrawEagerly() {
  state.eagerUntil = Date.now() + EAGER_MS;
  redraw();
}

function drawPage() {
  const place = currentPlace();
  const [title, ...content] = state.session ? pageAt(place) : state.session === null ? signInPage() : ["Loading"];
  const lostAt = live.lostAt && `What is shown is from ${clock(live.lostAt)}.`;
  const isLost = state.session ? live.lostAt : state.trouble;
  document.title = `${title} – Cuefarm`;
  draw(document.getElementById("page"), [
    header(place),
    h("div", { role: "alert" }, isLost && h("p.lost",
      ["Lost the farm, and trying again.", state.trouble, lostAt].filter(Boolean).join(" "))),
    h("main", { class: isLost && "stale" }, h("div", { key: place.job ?? title }, content)),
    h("div.notice", { role: "status" }, state.notice && h("p", { class: state.notice.isBad && "bad" }, state.notice.text)),
    state.question && dialog(state.question),
  ]);
}

function pageAt(place) {
  const context = { live, place, session: state.session, replace, pin, command, confirm };
  if (place.page === "farm") return farmPage(context);
  if (place.page === "jobs") return place.job ? jobPage(context) : jobsPage(context);
  const isWatcher = state.session.role !== "artist";
  replace(addressOf({ page: "jobs", query: { user: isWatcher ? null : state.session.login } }));
  return ["Loading"];
}

function header({ page, job, query }) {
  const { session } = state;
  const link = (text, place, isHere) => h("a", { href: addressOf(place), "aria-current": isHere && "page" }, text);
  const isList = page === "jobs" && !job;
  return h("header",
    h("span.brand", h("img", { src: "static/icon.svg", alt: "" }), "Cuefarm"),
    session && h("nav", { "aria-label": "Main" },
      session.login && link("My jobs", { page: "jobs", query: { user: session.login } }, isList && query.user === session.login),
      link("All jobs", { page: "jobs" }, isList && !query.user),
      link("Farm", { page: "farm" }, page === "farm"),
    ),
    session && h("span.who",
      h("span.quiet", `${session.name}, ${session.role}`),
      h("button", { onclick: signOut }, "Sign out"),
    ),
  );
}

function signInPage() {
  const submit = (event) => {
    event.preventDefault();
    // People paste the whole line of their client.toml.
    const typed = event.target.elements.token.value;
    signIn({ token: typed.match(/cuefarm_[\w-]+/)?.[0] ?? typed.trim() });
  };
  return ["Sign in",
    h("form.card.sign-in", { onsubmit: submit },
      h("h1", "Sign in"),
      h("p", "Run ", h("code", "cuefarm web"), " in a terminal, or paste the token from your ", h("code", "client.toml"), "."),
      h("label", "Token", h("input", { type: "password", name: "token", required: true, autofocus: true, autocomplete: "current-password" })),
      h("button", "Sign in"),
      h("p.bad", { role: "alert" }, state.refusal && sentence(state.refusal)),
    ),
  ];
}

function dialog(question) {
  const { text, verb, act } = question;
  const onclose = ({ target }) => {
    if (state.question === question) state.question = null;
    if (target.returnValue === "yes") act();
    redraw();
  };
  const answer = (value) => ({ target }) => target.closest("dialog").close(value);
  return h("dialog", { key: question, onclose, "aria-label": text, afterDraw: show },
    h("p", text),
    h("div.controls",
      h("button", { onclick: answer("no"), autofocus: true }, "Cancel"),
      h("button.danger", { onclick: answer("yes") }, verb),
    ),
  );
}

function show(element) {
  if (!element.wasShown) element.showModal();
  element.wasShown = true;
}

/** Changes the address without a step in the browser's history. */
function replace(address) {
  history.replaceState(null, "", address);
  redrawEagerly();
}

/** Writes a choice that the page has made into the address, so that it stays as the job goes on. */
function pin(choices) {
  const place = currentPlace();
  if (withQuery(place, choices) !== addressOf(place)) replace(withQuery(place, choices));
}

function confirm(text, verb, act) {
  state.question = { text, verb, act };
  redraw();
}

async function command(done, ...request) {
  try {
    await call(...request);
    tell(done, false);
  } catch (error) {
    tell(error.status ? error.message : `${error.message} Look whether that was done.`, true);
  }
}

function tell(text, isBad) {
  const notice = (state.notice = { text, isBad });
  setTimeout(() => {
    if (state.notice === notice) state.notice = null;
    redraw();
  }, NOTICE_MS * (isBad ? 3 : 1));
  redrawEagerly();
}

function become(session, refusal = "") {
  Object.assign(state, { session, refusal, trouble: "", question: null });
  live.forget();
  redrawEagerly();
}

async function signIn(secret) {
  try {
    become(await call("POST", "page/sign-in", secret));
  } catch (error) {
    state.refusal = error.message;
    await checkSession();
  }
}

async function signOut() {
  try {
    await call("DELETE", "page/session");
  } catch (error) {
    if (error.status !== 401) return tell(`You are still signed in. ${error.message}`, true);
  }
  become(null);
}

/** Finds out who is signed in. After a stream has failed, this also shows why. */
async function checkSession() {
  redraw();
  try {
    const session = await call("GET", "page/session");
    if (state.session) Object.assign(state, { session, trouble: "" });
    else become(session);
  } catch (error) {
    if (error.status === 401) return become(null, state.session ? error.message : state.refusal);
    state.trouble = error.message;
    if (!state.session) setTimeout(checkSession, RETRY_MS);
  }
  redraw();
}

/** Takes a one-time link's secret out of the address, before anyone can copy it from there. */
function arrive() {
  const place = currentPlace();
  const link = place.query["sign-in"];
  if (link) {
    history.replaceState(null, "", withQuery(place, { "sign-in": null }));
    signIn({ link });
  } else if (state.session === undefined) checkSession();
  redrawEagerly();
}

addEventListener("hashchange", (event) => {
  const pageOf = (address) => address.replace(/\?(?!.*cursor=).*/, "");
  if (pageOf(event.oldURL) !== pageOf(event.newURL)) scrollTo(0, 0);
  arrive();
});
document.addEventListener("visibilitychange", redrawEagerly);
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
arrive();
