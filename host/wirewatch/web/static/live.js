// Keeps a page current, and says so loudly when it cannot.
// The parts marked <... id="..." data-live> are replaced from a fresh copy of the page.

import { changesOf } from "./forms.js";

const POLL_EVERY_MS = 500;
const REFRESH_EVERY_MS = 10000;
const STALE_AFTER_MS = 6000;
const TIMEOUT_MS = 15000;

const lostBanner = document.getElementById("lost");
let shownRevision = document.body.dataset.revision;
const ownTitle = (page) => page.title.slice(page.body.dataset.titlePrefix.length);
let title = ownTitle(document);
let titlePrefix = document.body.dataset.titlePrefix;
let refreshedAt = Date.now();
let currentAt = Date.now();
let signedOut = false;
let newestRefresh = 0;
let pointerDown = false;

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  signedOut = response.status === 401;
  return response;
}

async function refresh() {
  const ticket = ++newestRefresh;
  // A page with nothing live in it, such as a report, is not made again just for its bar.
  const response = await get(document.querySelector("main [data-live]") ? location.href : "/frame");
  // The user's role has changed, or what the page showed is gone. The monitor itself is well.
  if ([403, 404].includes(response.status)) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // Replacing a button between press and release would lose the click.
  if (ticket !== newestRefresh || pointerDown) return;
  for (const details of document.querySelectorAll("details[id][open]")) fresh.getElementById(details.id)?.setAttribute("open", "");
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !isInUse(part) && !replacement.isEqualNode(part)) replace(part, replacement);
  }
  if (!response.ok) throw new Error(`the page answered ${response.status}`);
  if (document.querySelector("[data-retry]")) location.reload();
  shownRevision = fresh.body.dataset.revision;
  if (fresh.querySelector("main [data-live]")) title = ownTitle(fresh);
  titlePrefix = fresh.body.dataset.titlePrefix ?? "";
  refreshedAt = Date.now();
  document.dispatchEvent(new Event("refreshed"));
}

function isInUse(part) {
  if (part.matches("form")) return part.matches(":has(input:focus)") || Object.keys(changesOf(part)).length > 0;
  return part.open || part.querySelector("dialog[open]");
}

// Keeps the keyboard's place and sideways scrolling, which a new element would lose.
function replace(part, replacement) {
  const controls = (element) => [...element.querySelectorAll("a, button")];
  const identity = (element) => element.id || element.outerHTML;
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll")].map((element) => element.scrollLeft);
  part.replaceWith(replacement);
  if (focused) controls(replacement).find((each) => identity(each) === focused)?.focus({ preventScroll: true });
  replacement.querySelectorAll(".scroll").forEach((element, index) => {
    if (scrolled[index]) element.scrollLeft = scrolled[index];
  });
}

async function poll() {
  const startedAt = Date.now();
  try {
    const response = await get("/live-status");
    if (!response.ok) throw new Error(`the monitor answered ${response.status}`);
    const status = await response.json();
    const old = Date.now() - refreshedAt > REFRESH_EVERY_MS;
    if (old || status.revision !== shownRevision || document.querySelector("[data-busy]")) await refresh();
    document.getElementById("clock").textContent = status.clock;
    currentAt = Date.now();
  } catch (failure) {
    console.warn("Not live:", failure.message);
  }
  showWhetherStale();
  // A busy monitor is asked less often, so that open pages cannot delay its readings.
  setTimeout(poll, Math.min(Math.max(POLL_EVERY_MS, 2 * (Date.now() - startedAt)), STALE_AFTER_MS / 2));
}

function showWhetherStale() {
  // A hidden tab's timers may fire only once a minute.
  const allowedMs = STALE_AFTER_MS + (document.hidden ? 60000 : 0);
  const stale = signedOut || Date.now() - currentAt > allowedMs;
  document.body.classList.toggle("stale", stale);
  document.title = (stale ? "NOT LIVE · " : "") + titlePrefix + title;
  lostBanner.hidden = !stale;
  lostBanner.querySelector(".unreachable").hidden = signedOut;
  lostBanner.querySelector(".signed-out").hidden = !signedOut;
}

// Searching and filtering as one types. The address keeps the choice, so that it can be bookmarked.
let typingTimer;
document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-filter]")) return;
  const query = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  keepSearchInLinks();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(refresh, 120);
});

function keepSearchInLinks() {
  const links = [...document.querySelectorAll("[data-keeps-search]")];
  const search = links.some((link) => link.pathname === location.pathname) && new URLSearchParams(location.search).get("search");
  for (const link of links) link.search = search ? new URLSearchParams({ search }) : "";
}
keepSearchInLinks();

// A link that changes the view without moving the page.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refresh();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});

document.addEventListener("acted", refresh);
document.addEventListener("pointerdown", (event) => {
  pointerDown = event.button === 0;
  setTimeout(() => (pointerDown = false), 1000); // a menu or a drag may swallow the release
});
document.addEventListener("click", () => (pointerDown = false));
document.querySelector(".bar [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
setInterval(showWhetherStale, 1000);
setTimeout(poll, POLL_EVERY_MS);
