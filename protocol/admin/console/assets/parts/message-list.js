// A page of messages, narrowed by a selector. It holds still while it is being read:
// it is fetched again only when its query changes, on Refresh, and after a change.

import { ApiError, asApiError, get } from '../api.js';
import { h } from '../dom.js';
import { count, number, sentence } from '../format.js';
import { redraw } from '../live.js';
import { go } from '../route.js';
import { bytesOf } from './body.js';
import { button, empty, searchInput } from './controls.js';
import { MessageRow, selectorOf } from './message.js';
import { complain } from './toast.js';

/**
 * @import {Params} from '../api.js'
 * @import {Child} from '../dom.js'
 * @import {Query} from '../route.js'
 * @import {Message, Paged} from '../types.js'
 */

const pageSize = 25;
const shownBytes = 32 << 10;

export class MessageList {
  #path;
  /** @type {Params | undefined} What was last asked for. */
  #asked;
  #attempt = new AbortController();
  /** @type {{rows: MessageRow[], total: number, next?: string} | ApiError | undefined} */
  #result;
  /** @type {Map<string, string>} The API pages only forwards, so this remembers what came before each page. */
  #previous = new Map();

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  /**
   * Fetches the page that the query names, unless that is the one shown.
   * @param {Query} query
   */
  follow({ selector, after, destination }) {
    const params = { selector, after, destination };
    const lost = this.#result instanceof ApiError && this.#result.code !== 'invalid';
    if (!lost && JSON.stringify(params) === JSON.stringify(this.#asked)) return;
    this.#asked = params;
    this.#result = undefined;
    this.reload();
  }

  /** Ends a search that nobody is waiting for. */
  stop() {
    this.#attempt.abort();
    this.#asked = undefined;
  }

  async reload() {
    if (!this.#asked) return;
    this.#attempt.abort();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    const result = await this.#scan({ ...this.#asked, limit: pageSize, bodyBytes: shownBytes }, signal)
      .then(({ items, total, next }) => ({ rows: items.map((m) => new MessageRow(m)), total, next }), asApiError);
    if (signal.aborted) return;
    this.#result = result;
    redraw();
  }

  /**
   * One call looks for a bounded time, so it takes several to find a rare match in a deep queue.
   * @param {Params} params
   * @param {AbortSignal} [signal]
   */
  async #scan(params, signal) {
    for (let { after } = params; ;) {
      /** @type {Paged<Message>} */
      const page = await get(this.#path, { ...params, after }, signal);
      if (page.items.length > 0 || !page.next) return page;
      after = page.next;
    }
  }

  /** @param {Message} m */
  async #download(m) {
    const params = { ...this.#asked, selector: selectorOf(m), limit: 1, bodyBytes: m.bodyBytes };
    const whole = m.truncated ? (await this.#scan(params)).items.at(0) : m;
    if (!whole) throw new ApiError('not-found', 'the message has left');
    const link = document.createElement('a');
    link.href = URL.createObjectURL(new Blob([bytesOf(whole)], { type: 'application/octet-stream' }));
    link.download = `${m.id.replace(/[^\w-]+/g, '_').slice(0, 100)}.${whole.bodyEncoding === 'text' ? 'txt' : 'bin'}`;
    link.click();
    URL.revokeObjectURL(link.href);
  }

  /**
   * @param {Query} query
   * @param {(m: Message) => Child[]} actionsFor
   */
  view(query, actionsFor) {
    const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
      event.preventDefault();
      const selector = String(new FormData(event.target).get('selector')).trim();
      if (selector === (query.selector ?? '')) this.reload();
      else go({ selector, after: '' });
    };
    return h('section', { key: 'messages', class: 'card' },
      h('form', { class: 'toolbar', onsubmit },
        searchInput("Selector, such as region = 'EU'", { name: 'selector', value: query.selector }),
        button('Filter', { submit: true }),
        button('Refresh', { icon: 'refresh', onclick: () => this.reload() })),
      this.#list(query, actionsFor),
      this.#pager(query));
  }

  /**
   * @param {Query} query
   * @param {(m: Message) => Child[]} actionsFor
   */
  #list({ selector, after }, actionsFor) {
    const result = this.#result;
    if (!result) return empty('Looking…');
    if (result instanceof ApiError) return h('p', { key: 'error', class: 'error', role: 'alert' }, sentence(result.message));
    if (result.rows.length === 0) return empty(`No ${after ? 'more ' : ''}messages${selector ? ' match the selector' : ''}.`);
    return h('ol', { class: 'messages' }, result.rows.map((row) => row.view(actionsFor(row.message), () => this.#download(row.message).catch(complain))));
  }

  /** @param {Query} query */
  #pager({ selector, after = '' }) {
    const page = this.#result instanceof ApiError || after !== (this.#asked?.after ?? '') ? undefined : this.#result;
    const forward = () => {
      this.#previous.set(page?.next ?? '', after);
      go({ after: page?.next });
    };
    return h('div', { class: 'pager' },
      h('p', {}, page && `Showing ${number(page.rows.length)}${selector ? ' that match,' : ''} of ${count(page.total, 'message')}. `, 'Looking consumes nothing.'),
      button(after && !this.#previous.has(after) ? 'First' : 'Previous', { key: 'back', disabled: !after, onclick: () => go({ after: this.#previous.get(after) }) }),
      button('Next', { disabled: !page?.next, onclick: forward }));
  }
}
