// Assign, resolve and cancel. Each takes a note, and sends the version that was on the screen.
import { call, me } from './api.js';
import { field, go, h, muted, problem, reload, route, toast } from './ui.js';

export const CASE_KINDS = {
  outcome_unknown: {
    what: 'Nobody knows whether this command took effect.',
    how: 'Search the provider for its effect id, then say succeeded or rejected.',
  },
  step_failed: {
    what: 'A step after the pivot failed.',
    how: 'Fix the cause and retry, do it by hand and say succeeded, or accept going without it.',
    pastPivot: true,
  },
  undo_failed: {
    what: 'An undo failed, so the customer may still be charged.',
    how: 'Retry, undo it by hand and say succeeded, or accept to write it off.',
  },
  conflict: {
    what: 'A report contradicts the record.',
    how: 'Compare with the provider and say which is true, or accept once you have made amends.',
  },
  error: {
    what: 'The engine met an error.',
    how: 'Read it in the timeline, fix it and retry. If the input or the definition is wrong, cancel the saga.',
  },
  hold_lost: {
    what: 'A step succeeded after the stock hold had expired.',
    how: 'It closes once the saga has a new hold or is cancelled. If the saga waits for you, restock and retry, or cancel.',
  },
  late_effect: {
    what: 'A success came for a step that had been given up or undone.',
    how: 'It closes once the undo has run. For a pivot, succeeded leads forward and accept lets the undos go on.',
  },
  unexpected_success: {
    what: 'A success came for a command that was never issued.',
    how: 'Find the sender, take back any real effect by hand, and accept.',
  },
  cancel_too_late: {
    what: 'A cancel waited on the pivot, and the pivot succeeded.',
    how: 'Tell the customer, offer a return, and accept.',
    pastPivot: true,
  },
};

const RESOLUTIONS = {
  retry: 'Try again, with a fresh set of attempts.',
  succeeded: 'I have seen that it happened.',
  rejected: 'I have seen that it did not happen.',
  accept: 'Leave things as they are, and go on.',
};

const RECORDED = {
  applied: (result) => `Recorded. ${result.saga_id} is ${result.state}, at version ${result.version}.`,
  deferred: () => 'Recorded. The saga turns back only if its pivot, which is still undecided, fails.',
};

const NOT_APPLIED = {
  version_conflict: (result) =>
    `Nothing was changed: the saga has moved on to version ${result.version}, and is ${result.state}. Look at it again first.`,
  too_late: () => 'Too late to cancel: the saga is past its pivot.',
  duplicate: () => 'That is already so.',
  stale: () => 'There is nothing left to settle: the command has its final answer.',
  unexpected: () => 'There is nothing to settle: the command was never issued.',
};

// A note that was not recorded is offered again, so that a second look at the saga does not cost it.
const unsentNotes = new Map();

function ask(saga, { name, title, explanation, fields, fixed, style = 'primary' }) {
  const subject = JSON.stringify([me.role, saga.saga_id, title]);
  const note = h('textarea', { name: 'note', rows: 3, required: true, oninput: () => unsentNotes.set(subject, note.value) },
    unsentNotes.get(subject));
  const complaint = problem('');
  const confirm = h(`button.${style}`, title);
  const look = h('button.primary', { type: 'button', hidden: true, onclick: () => go(route('/saga', { id: saga.saga_id })) },
    'See the saga as it is now');

  async function onsubmit(event) {
    event.preventDefault();
    const answers = Object.fromEntries(new FormData(event.target));
    confirm.disabled = true;
    try {
      const result = await call(name, { ...answers, ...fixed, saga_id: saga.saga_id, version: saga.version });
      if (result.disposition in RECORDED) {
        unsentNotes.delete(subject);
        dialog.close();
        toast(RECORDED[result.disposition](result));
        reload();
        return;
      }
      complaint.textContent = NOT_APPLIED[result.disposition]?.(result) ?? `The answer was "${result.disposition}".`;
      confirm.hidden = true;
      look.hidden = false;
      look.focus();
    } catch (error) {
      complaint.textContent = error.message;
      confirm.disabled = false;
      confirm.focus();
    }
  }

  const dialog = h('dialog.card', { 'aria-labelledby': 'dialog-title', onclose: () => dialog.remove() },
    h('form', { onsubmit },
      h('div', h('h2', { id: 'dialog-title' }, title), muted(h('span.id', saga.saga_id), ` at version ${saga.version}`)),
      h('p', explanation),
      fields,
      field('Note', note, `Kept in the saga's history, under the role ${me.role}.`),
      complaint,
      h('div.buttons', h('button', { type: 'button', onclick: () => dialog.close() }, 'Close'), confirm, look)));
  document.body.append(dialog);
  dialog.showModal();
}

function actionButton(saga, name, label, describe) {
  return me[`may_${name}`] && !me.standby && h('button', {
    type: 'button', 'data-action': name, 'aria-label': `${label} ${saga.saga_id}`, onclick: () => ask(saga, { name, ...describe() }),
  }, label);
}

export const assignButton = (saga) => actionButton(saga, 'assign', 'Assign', () => ({
  title: 'Assign',
  explanation: saga.owner ? ['Its owner is now ', h('bdi', saga.owner), '.'] : 'Nobody looks after this saga yet.',
  fields: field('Owner', h('input', { name: 'owner', value: me.role }), 'Leave it empty for nobody.'),
}));

export const cancelButton = (saga) => !['COMPLETED', 'CANCELLED'].includes(saga.status) &&
  actionButton(saga, 'cancel', 'Cancel saga', () => ({
    title: 'Cancel saga',
    explanation: 'No further step runs, and those that took effect are undone. You cannot take this back. A saga past its pivot refuses.',
    style: 'danger',
  }));

export const correctButton = (saga, command) => actionButton(saga, 'resolve', 'Correct', () => ({
  title: `Correct the result of ${command}`,
  explanation: 'If a later step has stopped because this result lacks something, give the whole result. Then retry that step.',
  fixed: { command, resolution: 'succeeded' },
  fields: field("The provider's answer", h('textarea.id', { name: 'result', rows: 3, required: true, spellcheck: 'false' }), 'JSON.'),
}));

export const resolveButton = (saga, command, kind) => actionButton(saga, 'resolve', 'Resolve', () => {
  const result = h('textarea.id', { name: 'result', rows: 2, disabled: true, spellcheck: 'false' });
  const resultField = field("The provider's answer", result, 'Optional JSON, for later steps that read it.');
  const onchange = ({ target }) => {
    result.disabled = resultField.hidden = target.value !== 'succeeded';
  };
  resultField.hidden = true;
  return {
    title: command === '*' ? 'Resolve' : `Resolve ${command}`,
    explanation: CASE_KINDS[kind] ? `${CASE_KINDS[kind].what} ${CASE_KINDS[kind].how}` : 'This command is still open.',
    fixed: { command },
    fields: [
      h('fieldset', { onchange }, h('legend', 'Resolution'), Object.entries(RESOLUTIONS).map(([value, meaning]) =>
        h('label.choice', h('input', { type: 'radio', name: 'resolution', value, required: true }), h('b', value), muted(meaning)))),
      resultField,
    ],
  };
});
