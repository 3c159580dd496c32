// Tables, sorted and paged by the broker according to the URL's query.

import { h } from '../dom.js';
import { number } from '../format.js';
import { go } from '../route.js';
import { button } from './controls.js';

/**
 * @import {Child} from '../dom.js'
 * @import {Query} from '../route.js'
 * @import {Paged} from '../types.js'
 */

export const pageSize = 50;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: T) => Child | Child[]} cell
 * @property {string} [class] "figure" is set to the right; "wide" and "widest" are left out of narrower screens.
 * @property {string} [sort] What the API calls this order. A figure's greatest come first.
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string | number} keyOf
 * @param {string} [sort] The order of the rows, if it can be changed.
 */
export function table(columns, rows, keyOf, sort) {
  return h('div', { key: 'table', class: 'table' }, h('table', {},
    h('thead', {}, h('tr', {}, columns.map((column) => header(column, sort)))),
    h('tbody', {}, rows.map((row) => h('tr', { key: keyOf(row) }, columns.map((c) => h('td', { class: c.class }, c.cell(row))))))));
}

/**
 * @template T
 * @param {Column<T>} column
 * @param {string | undefined} sort
 */
function header(column, sort) {
  const props = { scope: 'col', class: column.class };
  if (!sort || !column.sort) return h('th', props, column.label);
  const [up, down] = [column.sort, `-${column.sort}`];
  const [first, second] = column.class?.includes('figure') ? [down, up] : [up, down];
  return h('th', { ...props, 'aria-sort': sort === up ? 'ascending' : sort === down && 'descending' },
    h('button', { onclick: () => go({ sort: sort === first ? second : first, after: '' }) }, column.label));
}

/**
 * A figure that stands back when it is nothing.
 * @param {string} text
 */
export const figure = (text) => (/^(0|0 B|–)$/.test(text) ? h('span', { class: 'nothing' }, text) : text);

/**
 * @param {Paged<unknown>} page
 * @param {Query} query
 */
export function pager({ items, total, next }, query) {
  const from = Number(query.after ?? 0);
  if (total === 0 && from === 0) return undefined;
  const previous = Math.max(Math.min(from, total) - pageSize, 0);
  return h('div', { key: 'pager', class: 'pager' },
    h('p', {}, items.length ? `${number(from + 1)}–${number(from + items.length)} of ${number(total)}` : `${number(total)} on earlier pages`),
    (from > 0 || Boolean(next)) && [
      button('Previous', { disabled: from === 0, onclick: () => go({ after: previous || '' }) }),
      button('Next', { disabled: !next, onclick: () => go({ after: next }) }),
    ]);
}
