// The messages that wait for a delay to end, or for a retry.

import { withParams } from '../api.js';
import { openChange } from '../dialogs/change.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { mayChange } from '../live.js';
import { button, heading } from '../parts/controls.js';
import { destinationLink } from '../parts/destination-table.js';
import { MessageList } from '../parts/message-list.js';
import { selectorOf } from '../parts/message.js';
import { href } from '../route.js';

/** @returns {import('../main.js').Page} */
export function scheduledPage() {
  const messages = new MessageList('scheduled');

  /**
   * @param {string | undefined} destination
   * @param {string | undefined} selector
   */
  const remover = (destination, selector) => () => openChange({
    verb: 'Remove',
    subject: destination ? `scheduled messages for ${destination}` : 'scheduled messages',
    path: withParams('scheduled/cancel', { destination }),
    selector,
    changed: () => messages.reload(),
  });

  return {
    title: 'Scheduled',
    section: 'scheduled',
    load: async (query) => messages.follow(query),
    leave: () => messages.stop(),
    view(query, status) {
      const { destination, selector } = query;
      const subtitle = destination
        ? ['Only those bound for ', destinationLink(destination), ' · ', h('a', { href: href('scheduled') }, 'Show all')]
        : `${number(status.scheduled)} waiting for a delay to end, and ${number(status.retrying)} for a retry`;
      return [
        heading('Scheduled', subtitle, [mayChange() && button('Remove', { icon: 'purge', tone: 'danger', onclick: remover(destination, selector) })]),
        messages.view(query, (m) => [mayChange() && button('Remove', { icon: 'purge', tone: 'small', onclick: remover(destination, selectorOf(m)) })]),
      ];
    },
  };
}
