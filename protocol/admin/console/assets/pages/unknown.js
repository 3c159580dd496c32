// What a link to no page shows.

import { h } from '../dom.js';
import { heading } from '../parts/controls.js';
import { href } from '../route.js';

/** @returns {import('../main.js').Page} */
export function unknownPage() {
  return {
    title: 'No such page',
    section: 'none',
    async load() {},
    view: () => [heading('No such page', h('a', { href: href('') }, 'Go to the overview'))],
  };
}
