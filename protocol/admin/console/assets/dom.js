// Views describe what they want with h, and render changes the document to match.
// Whatever stays the same is left alone, so focus, typing and selected text survive a refresh.
// A string only ever becomes a text node or an attribute's value.

/**
 * Attributes by name. `onclick` and the like are handlers, `style` is an object, and
 * `key` tells an element from its siblings when they come, go or change places.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{tag: string, props: Props, children: (View | string)[]}} View
 * @typedef {View | string | false | null | undefined} Child
 */

const svgTags = new Set(['svg', 'path']);

/** Characters that would be invisible, or would reorder the text around them. */
const unseen = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g;

/** @type {WeakMap<Node, View>} */
const rendered = new WeakMap();

/**
 * @param {string} tag
 * @param {Props} [props]
 * @param {...(Child | Child[])} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  return { tag, props, children: present(children.flat()) };
}

/** @param {Child[]} children */
const present = (children) => /** @type {(View | string)[]} */ (children.filter(Boolean));

/**
 * Makes parent's children those described.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, children) {
  const old = [...parent.childNodes];
  const oldIdentities = identities(old.map((node) => rendered.get(node) ?? ''));
  const spare = new Map(old.map((node, i) => [oldIdentities[i], node]));
  const wanted = present(children);
  const nodes = identities(wanted).map((identity, i) => {
    const node = spare.get(identity) ?? create(wanted[i]);
    spare.delete(identity);
    update(node, wanted[i]);
    return node;
  });
  spare.forEach((node) => node.remove());
  arrange(parent, nodes);
}

/**
 * Names each sibling by its tag, its key and how many such came before it.
 * @param {(View | string)[]} views
 */
function identities(views) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return views.map((view) => {
    const kind = typeof view === 'string' ? '' : `${view.tag} ${view.props.key ?? ''}`;
    const nth = seen.get(kind) ?? 0;
    seen.set(kind, nth + 1);
    return `${nth} ${kind}`;
  });
}

/** @param {View | string} view */
function create(view) {
  if (typeof view === 'string') return document.createTextNode('');
  return svgTags.has(view.tag) ? document.createElementNS('http://www.w3.org/2000/svg', view.tag) : document.createElement(view.tag);
}

/**
 * @param {ChildNode} node
 * @param {View | string} view
 */
function update(node, view) {
  if (typeof view === 'string') {
    const text = view.replace(unseen, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
    if (node.nodeValue !== text) node.nodeValue = text;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = rendered.get(node);
  if (before === view) return;
  rendered.set(node, view);
  render(element, view.children);
  for (const name of Object.keys({ ...before?.props, ...view.props })) {
    if (name !== 'key' && before?.props[name] !== view.props[name]) set(element, name, view.props[name]);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name.startsWith('on')) Reflect.set(element, name, value ?? null);
  else if (name === 'value') Reflect.set(element, name, value ?? '');
  else if (name === 'style') Object.assign(element.style, value);
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/**
 * Puts nodes in order. An element that is moved loses the focus, so the others move around it.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) {
      while (next !== node && next) {
        const passed = next;
        next = next.nextSibling;
        passed.remove();
      }
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/**
 * Returns an element that index.html is known to have.
 * @param {string} selector
 */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
