// Purge, move, replay and cancel: a dry run counts the messages, the user confirms that
// count, and the work is limited to it, so that it never takes more than was agreed.

import { asApiError, change, get } from '../api.js';
import { h } from '../dom.js';
import { count, number } from '../format.js';
import { refresh } from '../live.js';
import { button } from '../parts/controls.js';
import { toast } from '../parts/toast.js';
import { Dialog, field } from './dialog.js';

/** @import {Change, DestinationStats, Outcome, Paged} from '../types.js' */

const verbs = {
  Purge: { done: 'purged', about: 'The messages are removed for good.' },
  Move: { done: 'moved', about: 'Each message moves atomically: it is in one place or the other, even after a crash.' },
  Replay: { done: 'replayed', about: 'Each dead letter returns to the queue or subscription on which it died.' },
  Remove: { done: 'removed', about: 'The messages are removed for good, and will not be delivered.' },
};

/**
 * @typedef {object} Job
 * @property {keyof typeof verbs} verb
 * @property {string} subject
 * @property {string} path
 * @property {string} [selector] What the selector starts as.
 * @property {() => void} changed
 */

/** @param {Job} job */
export const openChange = (job) => new ChangeDialog(job).open();

class ChangeDialog {
  #job;
  /** @type {Dialog} */
  #dialog;
  #attempt = new AbortController();
  /** @type {'editing' | 'counting' | 'counted' | 'running'} */
  #phase = 'editing';
  /** @type {Outcome | undefined} */
  #outcome;
  /** @type {string[]} */
  #targets = [];

  /** @param {Job} job */
  constructor(job) {
    this.#job = job;
    this.#dialog = new Dialog({
      title: `${job.verb} ${job.subject}`,
      fields: () => this.#fields(),
      buttons: () => this.#buttons(),
      submit: () => this.#count(),
      edited: (name) => this.#edited(name),
      closed: () => this.#attempt.abort(),
    });
  }

  open() {
    this.#dialog.open();
    if (this.#job.verb !== 'Move') this.#count();
  }

  /** @param {string} name */
  async #edited(name) {
    this.#begin('editing');
    if (name !== 'to') return;
    /** @type {Promise<Paged<DestinationStats>>} */
    const near = get('destinations', { search: this.#dialog.value('to'), limit: 10 }, this.#attempt.signal);
    this.#targets = await near.then(({ items }) => items.map((d) => d.address), () => []);
    this.#dialog.draw();
  }

  /** @param {'editing' | 'counting' | 'running'} phase */
  #begin(phase) {
    this.#attempt.abort();
    this.#attempt = new AbortController();
    this.#phase = phase;
    this.#outcome = undefined;
    this.#dialog.error = '';
    this.#dialog.draw();
    return this.#attempt.signal;
  }

  /**
   * @param {Change} request
   * @param {AbortSignal} signal
   */
  async #follow(request, signal) {
    const chosen = { selector: this.#dialog.value('selector'), to: this.#dialog.value('to').trim() };
    for await (const outcome of change(this.#job.path, { ...chosen, ...request }, signal)) {
      signal.throwIfAborted();
      this.#outcome = outcome;
      this.#dialog.draw();
    }
  }

  async #count() {
    const signal = this.#begin('counting');
    const failure = await this.#follow({ dryRun: true, limit: Number(this.#dialog.value('limit')) }, signal).catch(asApiError);
    if (signal.aborted) return;
    this.#phase = failure ? 'editing' : 'counted';
    this.#dialog.error = failure?.message ?? '';
    this.#dialog.draw();
  }

  /** @param {number} limit */
  async #run(limit) {
    const signal = this.#begin('running');
    const failure = await this.#follow({ limit }, signal).catch(asApiError);
    const done = `${count(this.#outcome?.affected ?? 0, 'message')} ${verbs[this.#job.verb].done}`;
    this.#phase = 'editing';
    if (!failure || signal.aborted) {
      const left = this.#outcome?.skipped ? ` ${number(this.#outcome.skipped)} had nowhere to go, and stayed.` : '';
      toast(failure ? `Stopped, with at least ${done}.` : `${done}.${left}`);
      this.#dialog.close();
    } else {
      this.#dialog.error = this.#outcome ? `${failure.message}, with at least ${done}` : failure.message;
      this.#dialog.draw();
    }
    this.#job.changed();
    refresh();
  }

  #fields() {
    const { verb, selector } = this.#job;
    const readonly = this.#phase === 'running';
    return [
      h('p', { class: 'hint' }, verbs[verb].about),
      verb === 'Move' && field('To', { name: 'to', required: true, readonly, list: 'targets', placeholder: 'A queue, or topic://name' }),
      h('datalist', { id: 'targets' }, this.#targets.map((value) => h('option', { value }))),
      h('div', { class: 'pair' },
        field('Only those that match', { name: 'selector', value: selector, readonly, placeholder: "Any, or a selector such as region = 'EU'" }),
        field('At most', { name: 'limit', type: 'number', min: 1, max: Number.MAX_SAFE_INTEGER, readonly, placeholder: 'all' })),
      h('div', { key: 'outcome', class: 'outcome', role: 'status' }, this.#report()),
    ];
  }

  #report() {
    const { done } = verbs[this.#job.verb];
    const { total = 0, scanned = 0, affected = 0, inFlight = 0, skipped = 0, targets = {} } = this.#outcome ?? {};
    if (this.#phase === 'editing') return [h('p', { class: 'hint' }, 'Count the messages first. Counting changes nothing.')];
    if (this.#phase !== 'counted') {
      return [
        h('p', {}, this.#phase === 'counting' ? `Counting: ${number(affected)} so far…` : `${number(affected)} ${done} so far…`),
        h('progress', { 'aria-label': 'Progress', max: total || 1, value: scanned }),
      ];
    }
    return [
      h('p', {}, h('b', {}, count(affected, 'message')), ` of ${number(total)} would be ${done}.`),
      h('ul', {},
        Object.entries(targets).map(([address, n]) => h('li', {}, `${number(n)} to ${address}`)),
        inFlight > 0 && h('li', {}, `${number(inFlight)} held by consumers will stay`),
        skipped > 0 && h('li', {}, `${number(skipped)} whose origin is unknown or gone will stay`)),
    ];
  }

  #buttons() {
    const { verb } = this.#job;
    const running = this.#phase === 'running';
    const counted = this.#phase === 'counted' ? this.#outcome?.affected ?? 0 : 0;
    return [
      button(running ? 'Stop' : 'Cancel', { key: 'close', onclick: () => this.#dialog.close() }),
      button('Count', { submit: true, disabled: running }),
      button(counted ? `${verb} ${count(counted, 'message')}` : verb, {
        key: 'confirm', tone: verb === 'Move' || verb === 'Replay' ? 'primary' : 'destructive', disabled: !counted, onclick: () => this.#run(counted),
      }),
    ];
  }
}
