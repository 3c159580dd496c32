// A message's body, as indented JSON, as text or as a hex dump.

import { h } from '../dom.js';

/**
 * @import {Child} from '../dom.js'
 * @import {Message} from '../types.js'
 */

/** @typedef {'json' | 'text' | 'hex'} Form */

/** Deeper nesting is indented no further, so that the output stays in proportion to the body. */
const deepestIndent = 20;

const jsonToken = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;

/** @param {Message} m */
export function bytesOf({ body, bodyEncoding }) {
  return bodyEncoding === 'text' ? new TextEncoder().encode(body) : Uint8Array.from(atob(body), (c) => c.charCodeAt(0));
}

/**
 * The forms that a body can be shown in, the best first, with their labels.
 * @param {Message} m
 * @returns {[Form, string][]}
 */
export function formsOf(m) {
  if (m.bodyEncoding !== 'text') return [['hex', 'Hex'], ['text', 'Text']];
  return isJSON(m.body) ? [['json', 'JSON'], ['text', 'Text'], ['hex', 'Hex']] : [['text', 'Text'], ['hex', 'Hex']];
}

/** @param {string} text */
function isJSON(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/**
 * @param {Message} m
 * @param {Form} form
 */
export function body(m, form) {
  const content = {
    json: () => indentJSON(m.body),
    text: () => (m.bodyEncoding === 'text' ? m.body : new TextDecoder().decode(bytesOf(m))),
    hex: () => hexDump(bytesOf(m)),
  };
  return h('pre', { class: `body ${form}`, tabindex: 0, role: 'group', 'aria-label': 'Body' }, content[form]());
}

/**
 * Lays out the tokens as they were sent. Parsing and printing would round
 * large numbers, drop repeated keys and reorder others.
 * @param {string} json
 * @returns {Child[]}
 */
function indentJSON(json) {
  let depth = 0;
  const newline = () => `\n${'  '.repeat(Math.min(depth, deepestIndent))}`;
  return [...json.matchAll(jsonToken)].flatMap(([token, string, colon]) => {
    if (colon) return [h('span', { class: 'key' }, string), ': '];
    if (string) return [h('span', { class: 'string' }, string)];
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    if (/^[{[,]$/.test(token)) return [token + newline()];
    if (/^[}\]]$/.test(token)) return [newline() + token];
    return [/^[{[]/.test(token) ? token.replace(/\s/g, '') : h('span', { class: 'literal' }, token)];
  });
}

/** @param {Uint8Array} data */
function hexDump(data) {
  const lines = [];
  for (let offset = 0; offset < data.length; offset += 16) {
    const row = [...data.subarray(offset, offset + 16)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, '0')).join(' ');
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '·')).join('');
    lines.push(`${offset.toString(16).padStart(4, '0')}  ${digits.padEnd(47)}  ${letters}`);
  }
  return lines.join('\n');
}
