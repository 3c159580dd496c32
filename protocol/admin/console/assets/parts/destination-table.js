// Tables of queues, topics and subscriptions.

import { h } from '../dom.js';
import { age, bytes, number, rate } from '../format.js';
import { samplesOf } from '../history.js';
import { destinationHref } from '../route.js';
import { sparkline } from './chart.js';
import { badge } from './controls.js';
import { icon } from './icon.js';
import { figure, table } from './table.js';

/**
 * @import {DestinationStats} from '../types.js'
 * @import {Column} from './table.js'
 */

/** @param {DestinationStats} d */
export const isTopic = (d) => d.kind.endsWith('topic');

/** @param {DestinationStats} d */
export const nameOf = (d) => (d.subscription ? d.subscription.name || d.address : d.name);

/** @param {string} address */
export const destinationLink = (address) => h('a', { href: destinationHref(address) }, address);

/**
 * What is out of the ordinary.
 * @param {DestinationStats} d
 */
export function flags(d) {
  return [
    d.kind.startsWith('temp-') && badge('temporary'),
    d.subscription?.durable && badge('durable'),
    d.subscription?.shared && badge('shared'),
    d.paused && badge('paused', 'warning'),
    d.blockedProducers > 0 && badge('blocking producers', 'problem'),
    d.consumers === 0 && (d.subscription ? badge('offline', 'warning') : d.depth > 0 && !isTopic(d) && badge('no consumer', 'warning')),
  ];
}

/** @param {DestinationStats} d */
function nameCell(d) {
  const { subscription: s } = d;
  return h('div', { class: 'named' },
    h('span', { role: 'img', title: d.kind, 'aria-label': d.kind }, icon(s ? 'branch' : isTopic(d) ? 'topic' : 'queue')),
    h('div', {}, h('a', { href: destinationHref(d.address) }, nameOf(d)), flags(d),
      s && h('small', {}, [s.clientId, `on ${d.name}`, s.selector && `where ${s.selector}`].filter(Boolean).join(' '))));
}

/** @type {Column<DestinationStats>[]} */
const columns = [
  { label: 'Name', sort: 'name', cell: nameCell },
  { label: 'Trend', class: 'trend widest', cell: (d) => sparkline(d.address) },
  { label: 'Depth', sort: 'depth', class: 'figure', cell: (d) => figure(number(d.depth)) },
  { label: 'In flight', sort: 'inFlight', class: 'figure wide', cell: (d) => figure(number(d.inFlight)) },
  { label: 'Size', sort: 'bytes', class: 'figure widest', cell: (d) => figure(bytes(d.bytes)) },
  { label: 'Oldest', sort: 'age', class: 'figure wide', cell: (d) => figure(age(d.oldest)) },
  { label: 'Consumers', sort: 'consumers', class: 'figure', cell: (d) => figure(number(d.consumers)) },
  { label: 'In/s', class: 'figure wide', cell: (d) => figure(rate(samplesOf(d.address).at(-1)?.in)) },
  { label: 'Out/s', class: 'figure wide', cell: (d) => figure(rate(samplesOf(d.address).at(-1)?.out)) },
  { label: 'Total in', sort: 'enqueued', class: 'figure widest', cell: (d) => figure(number(d.totals.enqueued)) },
];

/**
 * @param {DestinationStats[]} rows
 * @param {string} [sort]
 */
export const destinationTable = (rows, sort) => table(columns, rows, (d) => d.address, sort);
