// The engine's words, explained.
import { words } from './format.js';

export const CASE_KINDS = {
  outcome_unknown: {
    what: 'Nobody knows whether this took effect.',
    how: 'Search the provider for its effect id, then say what you found.',
  },
  step_failed: {
    what: 'A step failed after the point of no return.',
    how: 'Fix the cause and try again, do it by hand, or go on without it.',
  },
  undo_failed: {
    what: 'An undo failed, so the customer may still be charged.',
    how: 'Try again, do it by hand, or write it off.',
  },
  conflict: {
    what: 'A report contradicts the record, as after a refund in the provider\'s dashboard or a second charge.',
    how: 'Compare with the provider, and say which is true.',
  },
  error: {
    what: 'The engine met an error.',
    how: 'Read it in the timeline. Amend a wrong input, migrate away from a wrong definition, or fix the cause and try again.',
  },
  hold_lost: {
    what: 'A step succeeded after the stock hold had expired.',
    how: 'It closes once the saga has a new hold or is cancelled. If the saga waits for you, restock and try again, or cancel.',
  },
  late_effect: {
    what: 'A success came for a step that had been given up or undone.',
    how: 'It closes once the undo has run. If the step has no undo, decide whether the order goes on.',
  },
  unexpected_success: {
    what: 'A success came for a command that was never issued.',
    how: 'Find the sender, take back any real effect by hand, and close the case.',
  },
  cancel_too_late: {
    what: 'A cancel was waiting, and the order passed its point of no return.',
    how: 'Tell the customer, offer a return, and close the case.',
  },
};

export const isUndo = (command) => command.endsWith('.undo');
export const stepOf = (command) => command.split('.')[0];

// An undo's action or function, such as "refund".
export const undoName = (undo) => (typeof undo === 'string' ? words(undo.replace(/.*\./, '')) : 'undo');

export function commandName(command, undo) {
  if (command === '*') return 'the saga';
  return isUndo(command) ? `the ${undoName(undo)} of “${stepOf(command)}”` : `“${command}”`;
}

// The effects of saga_choices, in the order in which they are offered. `it` names the command.
export const CHOICE_EFFECTS = {
  retries: { label: 'Try again', means: (it) => `Tries ${it} again, with a fresh set of attempts.` },
  holds_again: { label: 'Reserve the stock again', means: () => 'Asks for a new hold. Restock first, if it is sold out.' },
  closes_case: { label: 'Close the case', means: (it) => `Closes the case, so that the saga can go on. Nothing about ${it} changes, and no money moves for it.` },
  corrects_result: { label: 'Correct the result', means: (it) => `Replaces the result of ${it} for the steps that read it.` },
  counts_as_done: {
    label: 'It happened', isRisky: true,
    means: (it) => `Records ${it} as done, and never sends it again. Choose this only if the provider shows it, or you did it by hand.`,
  },
  counts_as_not_sent: {
    label: 'It had not happened', isRisky: true,
    means: (it) => `Records that ${it} had not taken effect before the restore. Choose this only if the provider confirms it.`,
  },
  counts_as_failed: {
    label: 'It did not happen', isRisky: true,
    means: (it) => `Records ${it} as failed, and stops trying. Choose this only if the provider confirms that it does not stand.`,
  },
  goes_forward: {
    label: 'Let the order go on after all', isRisky: true,
    means: (it) => `Counts ${it}, and drops the cancellation. The later steps run, and nothing is undone.`,
  },
  overrules_reversal: {
    label: 'Count it as it stands', isRisky: true,
    means: (it) => `Counts ${it} as done despite the report, as after a goodwill refund. Nothing that was taken back is collected again.`,
  },
  confirms_reversal: {
    label: 'Count it as failed', isRisky: true,
    means: (it) => `Records that ${it} no longer counts. Only a saga that turns back returns what is left of it.`,
  },
  does_again: {
    label: 'Do it again, in full', isDangerous: true,
    means: (it) => `Sends ${it} anew. If it is a payment, the customer may be charged the whole amount again, on top of what is left.`,
  },
  accepts_reversal: {
    label: 'Go on without it', isDangerous: true,
    means: (it) => `Treats ${it} as settled, whatever is left of it. What the provider took back is not collected again.`,
  },
  goes_without: {
    label: 'Go on without it', isDangerous: true,
    means: (it) => `Drops ${it} for good. If it was to take or return money, that never happens.`,
  },
  leaves_standing: {
    label: 'Cancel, and leave it standing', isDangerous: true,
    means: (it) => `Nothing takes back ${it}. A customer may keep the goods and get the money too.`,
  },
  writes_off: {
    label: 'Write it off', isDangerous: true,
    means: (it) => `Drops ${it} for good. It is never sent again, so whatever it was to give back stays with you.`,
  },
};

const EVENTS = {
  plain: {
    entered: 'was issued', skipped: 'was skipped', absent: 'was not found at the provider', given_up: 'was given up',
    asked_ahead: 'is asked after, in case it ran before the restore', child_stands_by: 'has a child that is done, and waits for this saga',
    parent_goes_on: 'Its parent lets it go on', parent_decided: 'Its parent can no longer turn back',
    children_activated: 'has children that caught up after the restore',
  },
  busy: { started: 'Started', children_started: 'started its children' },
  good: {
    succeeded: 'succeeded', regranted: 'got a new hold', child_completed: 'has a child that completed',
    resolved_succeeded: 'was recorded as done by an operator',
  },
  warn: {
    pending: 'is pending at the provider', unknown: 'got no clear answer', retry: 'failed, and may be tried again',
    lease_expired: 'got no answer from its worker in time', overdue: 'has been unsettled for too long', timed_out: 'timed out',
    deadline: 'The deadline passed', hold_expired: 'lost its hold on the stock', cancel: 'A cancel was asked for',
    parent_paused: 'Its parent holds it back', parent_cancelled: 'Its parent cancelled it',
    child_cancelled: 'has a child that was cancelled', child_reopened: 'has a child that a late report has reopened',
    activated: 'The database was activated after a restore', resolved_accept: 'was accepted as it stood, by an operator',
  },
  bad: {
    rejected: 'was refused', failed: 'failed', reversed: 'was taken back or changed at the provider', error: 'met an error',
    halted: 'Halted by an error', regrant_refused: 'found no stock for a new hold', twice: 'stands twice at the provider',
    children_failed: 'failed, as too few of its children completed', child_came_late: 'has a cancelled child that went through after all',
    resolved_rejected: 'was recorded as failed by an operator',
  },
  back: {
    assigned: 'Assigned', noted: 'A note', amended: 'The input was amended', migrated: 'Moved to another version',
    resolved_retry: 'was sent again by an operator',
  },
};

// {tone, text} of an entry of saga_history.
export function eventInWords({ event, command }) {
  const tone = Object.keys(EVENTS).find((name) => Object.hasOwn(EVENTS[name], event));
  const text = tone ? EVENTS[tone][event] : words(event);
  return { tone: tone ?? 'plain', text: command ? `${command} ${text}` : text.replace(/^[a-z]/, 'The saga $&') };
}
