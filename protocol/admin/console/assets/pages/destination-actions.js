// What an administrator can do to a destination, and to one of its messages.

import { destinationPath, get, post, remove, withParams } from '../api.js';
import { openChange } from '../dialogs/change.js';
import { openConfirm } from '../dialogs/confirm.js';
import { checkbox } from '../dialogs/dialog.js';
import { openSend } from '../dialogs/send.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { mayChange, refresh } from '../live.js';
import { button } from '../parts/controls.js';
import { isTopic } from '../parts/destination-table.js';
import { selectorOf } from '../parts/message.js';
import { complain, toast } from '../parts/toast.js';
import { href } from '../route.js';

/** @import {Destination, Message} from '../types.js' */

/**
 * Makes the handlers that open the dialog of a change.
 * @param {string} address
 * @param {string | undefined} selector
 * @param {() => void} changed
 */
function opener(address, selector, changed) {
  return (/** @type {'Purge' | 'Move' | 'Replay'} */ verb) => () =>
    openChange({ verb, subject: `from ${address}`, path: destinationPath(address, `/${verb.toLowerCase()}`), selector, changed });
}

/**
 * @param {Destination} d
 * @param {string | undefined} selector That of the messages being shown.
 * @param {() => void} changed
 */
export function destinationActions(d, selector, changed) {
  if (!mayChange()) return [];
  const open = opener(d.address, selector, changed);
  const togglePause = () => setPaused(d.address, !d.paused).catch(complain);
  const holds = !isTopic(d);
  return [
    !d.subscription && button('Send', { icon: 'send', tone: 'primary', onclick: () => openSend(d.address, changed) }),
    holds && button(d.paused ? 'Resume' : 'Pause', { key: 'pause', icon: d.paused ? 'resume' : 'pause', onclick: togglePause }),
    holds && button('Move', { icon: 'move', onclick: open('Move') }),
    holds && !d.subscription && button('Replay', { icon: 'replay', onclick: open('Replay') }),
    holds && button('Purge', { icon: 'purge', tone: 'danger', onclick: open('Purge') }),
    (d.subscription?.durable ?? !d.kind.startsWith('temp-')) && button('Delete', { icon: 'trash', tone: 'danger', onclick: () => openDelete(d.address).catch(complain) }),
  ];
}

/**
 * @param {string} address
 * @param {() => void} changed
 */
export function messageActions(address, changed) {
  return (/** @type {Message} */ m) => {
    if (!mayChange() || m.inFlight) return [];
    const open = opener(address, selectorOf(m), changed);
    return [
      m.cause && button('Replay', { icon: 'replay', tone: 'small', onclick: open('Replay') }),
      button('Move', { icon: 'move', tone: 'small', onclick: open('Move') }),
      button('Purge', { icon: 'purge', tone: 'small', onclick: open('Purge') }),
    ];
  };
}

/**
 * @param {string} address
 * @param {boolean} paused
 */
async function setPaused(address, paused) {
  await post(destinationPath(address, paused ? '/pause' : '/resume'));
  toast(paused ? `Paused ${address}. It still takes messages.` : `Resumed ${address}.`);
  refresh();
}

/** @param {string} address */
async function openDelete(address) {
  /** @type {Destination} What the page shows may be old, if updates are paused. */
  const d = await get(destinationPath(address), {});
  openConfirm({
    title: `Delete ${d.address}`,
    verb: 'Delete',
    tone: 'destructive',
    fields: () => [
      h('p', { class: 'outcome' }, 'It holds ', h('b', {}, count(d.depth, 'message')), ', which will be removed for good.',
        isTopic(d) && ' The subscriptions to this topic alone go with it, durable or not.'),
      d.consumers > 0 && checkbox(`End its ${count(d.consumers, 'consumer')}`, { name: 'force', required: true }),
    ],
    async act(dialog) {
      await remove(withParams(destinationPath(d.address), { force: dialog.value('force') && 'true' }));
      if (dialog.isOpen) location.replace(href(d.subscription ? 'subscriptions' : 'destinations'));
      return `Deleted ${d.address}.`;
    },
  });
}
