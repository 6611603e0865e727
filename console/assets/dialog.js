// The dialog of every repair. It takes a note, and keeps that until it is recorded.
import { hasSession, me } from './api.js';
import { field, h, muted, notify, problem, reload } from './ui.js';

const draftKey = (subject) => JSON.stringify(['saga-console.note', me.role, subject]);
export const draftOf = (subject) => sessionStorage.getItem(draftKey(subject))?.trim();
export const dropDraft = (subject) => sessionStorage.removeItem(draftKey(subject));

export const jsonField = (name, options) => h('textarea.id', { name, rows: 3, spellcheck: 'false', autocapitalize: 'none', ...options });

// The text itself is sent, so that no number is rounded.
export function checkJson(label, text, example) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`${label} is not valid JSON. Close every bracket and use straight double quotes, as in ${example}.`);
  }
}

// send(answers, controls) gives {isRecorded, message}, and may add `detail` to show and `next`, a {label, send} that
// takes the button's place. Whatever it gives is also told after the dialog has been closed.
export function ask({ subject, title, explanation, fields, style = 'primary', noteHint, send }) {
  const key = draftKey(subject);
  const note = h('textarea', { name: 'note', rows: 3, required: true, oninput: () => sessionStorage.setItem(key, note.value) },
    sessionStorage.getItem(key));
  const complaint = problem('');
  const detail = h('div.detail');
  const question = h('div.question', h('p', explanation), fields);
  const confirm = h(`button.${style}`, title);
  let nextSend = send;
  let outcome = null;
  let isSending = false;

  function tell() {
    if (!hasSession()) return;
    notify(outcome.isRecorded ? outcome.message : `${subject}: ${outcome.message}`, outcome.isRecorded ? outcome.tone : 'bad');
    reload();
  }

  function setSending(value) {
    isSending = value;
    confirm.ariaDisabled = value || null;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    const answers = { ...Object.fromEntries(new FormData(event.target)), note: note.value.trim() };
    const controls = { isOpen: () => dialog.open, show: (...nodes) => detail.replaceChildren(...nodes) };
    setSending(true);
    complaint.replaceChildren();
    try {
      if (!answers.note) throw new Error('Write a note that says what you checked.');
      conclude(await nextSend(answers, controls));
    } catch (error) {
      complaint.replaceChildren(error.message);
    } finally {
      setSending(false);
    }
  }

  function conclude(result) {
    outcome = result;
    setSending(false);
    if (outcome.isRecorded && !outcome.keepsNote) sessionStorage.removeItem(key);
    if (!dialog.open) return tell();
    if (outcome.isRecorded) return dialog.close();

    complaint.textContent = outcome.message;
    if (outcome.detail) detail.replaceChildren(outcome.detail);
    if (!outcome.isOvertaken) return;
    question.remove();
    confirm.hidden = !outcome.next;
    confirm.className = 'primary';
    confirm.textContent = outcome.next?.label;
    nextSend = outcome.next?.send;
    note.focus();
  }

  function onclose() {
    dialog.remove();
    if (isSending && hasSession()) notify(`${subject}: sent, and waiting for the answer.`, 'warn');
    else if (outcome) tell();
  }

  const dialog = h('dialog.card', { 'aria-labelledby': 'dialog-title', onclose },
    h('form', { onsubmit },
      h('div', h('h2', { id: 'dialog-title' }, title), muted(h('span.id', subject))),
      question, complaint, detail,
      field('Note', note, noteHint ?? `Kept in the saga's history, under the role ${me.role}.`),
      h('div.buttons', h('button', { type: 'button', onclick: () => dialog.close() }, 'Close'), confirm)));
  notify();
  document.body.append(dialog);
  dialog.showModal();
}
