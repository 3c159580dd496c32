// The figures seen lately, from which rates and charts are made. The broker keeps only totals.

/** @import {Backlog, Totals} from './types.js' */

/**
 * Rates are per second, and unknown in the first sample after a gap.
 * @typedef {{at: number, depth: number, inFlight: number, enqueued: number, acknowledged: number, in?: number, out?: number}} Sample
 */

/** Times are in milliseconds. */
export const keptFor = 5 * 60_000;
/** Samples further apart than this were not one stretch of watching. */
export const longestGap = 30_000;
const shortestGap = 500;
const rateWindow = 3000;
const mostAddresses = 500;

/** The broker's own samples go under this address. */
export const wholeBroker = '';

/** @type {Map<string, Sample[]>} The least recently recorded come first. */
const histories = new Map();

/** @param {string} address */
export const samplesOf = (address) => histories.get(address) ?? [];

/**
 * @param {string} address
 * @param {Backlog & {totals: Totals}} figures
 */
export function record(address, { depth, inFlight, totals: { enqueued, acknowledged } }) {
  const at = Date.now();
  let samples = samplesOf(address).filter((s) => at - s.at <= keptFor);
  const last = samples.at(-1);
  if (last && at - last.at < shortestGap) return;
  if (last && (enqueued < last.enqueued || acknowledged < last.acknowledged)) samples = []; // it was restarted, or deleted and made again

  const recent = samples.filter((s) => at - s.at <= longestGap);
  const base = recent.findLast((s) => at - s.at >= rateWindow) ?? recent.at(0);
  const rates = base && {
    in: (1000 * (enqueued - base.enqueued)) / (at - base.at),
    out: (1000 * (acknowledged - base.acknowledged)) / (at - base.at),
  };
  histories.delete(address);
  histories.set(address, [...samples, { at, depth, inFlight, enqueued, acknowledged, ...rates }]);
  if (histories.size > mostAddresses) histories.delete(histories.keys().next().value ?? '');
}
