// A dialog that makes one call.

import { asApiError } from '../api.js';
import { refresh } from '../live.js';
import { button } from '../parts/controls.js';
import { complain, toast } from '../parts/toast.js';
import { Dialog } from './dialog.js';

/** @import {Child} from '../dom.js' */

/**
 * @param {object} question
 * @param {string} question.title
 * @param {() => Child[]} question.fields
 * @param {string} question.verb
 * @param {'primary' | 'destructive'} question.tone
 * @param {(dialog: Dialog) => Promise<string>} question.act Does it, and says what it did.
 */
export function openConfirm({ title, fields, verb, tone, act }) {
  let busy = false;
  /** @type {Dialog} */
  const dialog = new Dialog({
    title,
    fields,
    buttons: () => [
      button(busy ? 'Close' : 'Cancel', { key: 'close', onclick: () => dialog.close() }),
      button(busy ? 'Working…' : verb, { key: 'confirm', tone, submit: true, disabled: busy }),
    ],
    submit,
  });

  async function submit() {
    busy = true;
    dialog.error = '';
    dialog.draw();
    try {
      toast(await act(dialog));
      dialog.close();
    } catch (error) {
      dialog.error = asApiError(error).message;
      if (!dialog.isOpen) complain(error);
    }
    busy = false;
    dialog.draw();
    refresh();
  }

  dialog.open();
}
