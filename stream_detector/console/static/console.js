// Keeps a page up to date. The server renders everything; this only fetches it again and swaps what changed.
"use strict";

const PAGE_MS = 3000;
const CHARTS_MS = 15000;

async function fetched(address) {
  // An address that is relative to the page would inherit any password in the page's own, which fetch refuses.
  const answer = await fetch(location.origin + address, { signal: AbortSignal.timeout(60000) });
  if (!answer.ok) throw new Error(answer.statusText);
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

function replace(part, fresh) {
  if (!fresh || part.innerHTML === fresh.innerHTML) return;
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.replaceChildren(...fresh.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refreshPage() {
  const page = await fetched(location.pathname + location.search).catch(() => null);
  document.getElementById("offline").hidden = Boolean(page);
  if (page) {
    document.title = page.title;
    for (const part of document.querySelectorAll("[data-live]")) replace(part, page.getElementById(part.id));
  }
  setTimeout(refreshPage, PAGE_MS);
}

async function refreshCharts(part) {
  const charts = document.hidden ? null : await fetched(part.dataset.from).catch(() => null);
  replace(part, charts?.body);
  if (!charts || "again" in part.dataset) setTimeout(refreshCharts, charts ? CHARTS_MS : PAGE_MS, part);
}

if (!("still" in document.body.dataset)) setTimeout(refreshPage, PAGE_MS);
document.querySelectorAll("[data-from]").forEach(refreshCharts);
