// Where a saga stands, and what a person can do about it.
import { choiceOf, noteButton, resolveButton } from './actions.js';
import { may } from './api.js';
import { workingChoices } from './choices.js';
import { draftOf, dropDraft } from './dialog.js';
import { moment, words } from './format.js';
import { callout, h, muted, reload, sagaLink } from './ui.js';
import { CASE_KINDS, stepOf } from './words.js';

const REASONS = {
  cancelled: 'a cancel was asked for',
  deadline: 'its deadline passed',
  insufficient_stock: 'there was not enough stock',
  hold_lost: 'its hold on the stock expired',
  payment_succeeded_but_hold_lost: 'its hold on the stock had expired when a later step succeeded',
};
const STEP_REASONS = {
  rejected: 'was refused', timed_out: 'timed out', unknown: 'got no clear answer', reversed: 'was taken back at the provider', failed: 'failed',
};

function because(reason) {
  if (Object.hasOwn(REASONS, reason)) return REASONS[reason];
  const [, step, cause] = /^(.*?)_(rejected|timed_out|unknown|reversed|failed)$/.exec(reason) ?? [];
  return step ? `“${step}” ${STEP_REASONS[cause]}` : words(reason ?? 'it could not go on');
}

function whyNoCancel({ saga, steps, cancel }) {
  const pivot = steps.find((step) => step.pivot);
  const asked = cancel && ['It was asked for by ', h('bdi', cancel.actor), ', ', moment(cancel.occurred_at), '. '];
  switch (choiceOf(saga, 'cancel').effect) {
  case 'too_late':
    return callout('plain', saga.finished ? 'Completed, so it cannot be cancelled' : 'Too late to cancel', [
      pivot && `It has passed “${pivot.step}”, its point of no return. `, cancel && 'A cancel was asked for, and came too late. ',
      'If the customer wants the money back, start a return, which is a saga of its own. A refund in the provider\'s dashboard opens a case here.']);
  case 'already_waiting':
    return callout('warn', cancel ? 'A cancel is waiting' : 'It is waiting to turn back', [
      asked, pivot ? `“${pivot.step}” cannot be undone, and may already have happened. If it has not, the saga turns back. If it has, the saga goes on. `
        : 'The saga must first find out how far it had got before a restore. ',
      'Do not refund by hand, and promise the customer nothing yet.']);
  case 'stands_by':
    return callout('plain', 'Done, and waiting for its parent',
      ['It completes or turns back with ', sagaLink(saga.parent_id), '. To cancel it, cancel that.']);
  case 'already_turned_back':
    return callout('plain', `${saga.finished ? 'Cancelled' : 'Being cancelled'}, because ${because(saga.reason)}`,
      [saga.reason === 'cancelled' && asked, 'The summary says what was given back, and what was not.']);
  default:
    return false;
  }
}

function openCase({ saga, undos, family }, { kind, command, opened_at }) {
  const refusal = !workingChoices(saga.choices, command).length && saga.choices.find((choice) => choice.command === command && choice.refusal)?.refusal;
  const isAboutChildren = family.some(({ parent_id, parent_step }) => parent_id === saga.saga_id && parent_step === command);
  return callout('bad.case', ['Open case: ', words(kind), ' ', h('code', command), ' ', muted(moment(opened_at))],
    [CASE_KINDS[kind]?.what, ' ', isAboutChildren ? 'It is about the children below, so settle their cases first.' : CASE_KINDS[kind]?.how,
      refusal && ` ${refusal}`],
    resolveButton(saga, { command, kind, undo: undos[stepOf(command)] }));
}

function unrecordedNote(saga) {
  const discard = () => {
    dropDraft(saga.saga_id);
    reload();
  };
  return may('note') && draftOf(saga.saga_id) && callout('warn.draft', 'Your note has not been recorded', h('q', draftOf(saga.saga_id)),
    noteButton(saga, 'Record it'), h('button', { onclick: discard }, 'Discard'));
}

export function situation(found) {
  const { saga, cases, family } = found;
  const troubled = family.filter((member) => member.open_cases > 0 && member.saga_id !== saga.saga_id);
  return [
    unrecordedNote(saga),
    ...cases.filter(({ closed_at }) => !closed_at).map((matter) => openCase(found, matter)),
    troubled.length > 0 && callout('bad', 'Others in its family have open cases',
      troubled.slice(0, 10).map(({ saga_id }, index) => [index > 0 && ', ', sagaLink(saga_id)])),
    saga.state.endsWith('_REJECTED') && choiceOf(saga, 'amend').works && callout('warn', 'Refused, and waiting for another try',
      'The customer can give another card or address, or you can with Amend. If nothing comes in time, the step fails.'),
    whyNoCancel(found),
  ];
}
