// Keeps the broker's status and the page's data fresh, and says when to draw them.

import { asApiError, get } from './api.js';
import { setClock } from './format.js';
import { record, wholeBroker } from './history.js';

/**
 * @import {ApiError} from './api.js'
 * @import {Status} from './types.js'
 */

/** The least time between refreshes, in milliseconds. */
const interval = 1000;
/** A broker that is slow to answer is left alone for this many times as long. */
const restFactor = 4;
const longestRest = 10_000;

export const live = {
  /** @type {Status | undefined} The latest, which is stale while there is an outage. */
  status: undefined,
  /** When that came. */
  heard: 0,
  /** @type {ApiError | undefined} Why the broker gives no status. */
  outage: undefined,
  /** @type {ApiError | undefined} Why the page's data did not come. */
  failure: undefined,
  paused: false,
};

/** @type {{load: (signal: AbortSignal) => Promise<void>, draw: () => void}} */
let watcher;
let attempt = new AbortController();
/** The wait for the next refresh, or 0 while one is under way. */
let timer = 0;

/** @param {typeof watcher} app */
export function watch(app) {
  watcher = app;
  document.addEventListener('visibilitychange', () => timer !== 0 && mayRepeat() && refresh());
}

export const redraw = () => watcher.draw();

/** Reports whether to offer what changes the broker. */
export const mayChange = () => live.status?.readOnly === false;

/** Each call without a login would make the browser ask for one again. */
const mayRepeat = () => !live.paused && !document.hidden && live.outage?.code !== 'login-required';

export function togglePause() {
  live.paused = !live.paused;
  refresh();
  redraw();
}

/** Fetches everything now, in place of any refresh that is under way. */
export async function refresh() {
  clearTimeout(timer);
  timer = 0;
  attempt.abort();
  attempt = new AbortController();
  const { signal } = attempt;
  const began = performance.now();
  const outage = await loadStatus(signal).then(() => undefined, asApiError);
  const failure = outage ? undefined : await watcher.load(signal).then(() => undefined, asApiError);
  if (signal.aborted) return;
  Object.assign(live, { outage, failure });
  const rest = outage ? interval : Math.min(Math.max(interval, restFactor * (performance.now() - began)), longestRest);
  timer = setTimeout(() => mayRepeat() && refresh(), rest);
  redraw();
}

/** @param {AbortSignal} signal */
async function loadStatus(signal) {
  /** @type {Status} */
  const status = await get('status', {}, signal);
  Object.assign(live, { status, heard: Date.now() });
  setClock(status.now);
  record(wholeBroker, status);
}
