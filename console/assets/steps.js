// A saga's steps as a diagram, and its commands as a table.
import { resolveButton } from './actions.js';
import { moment, plural, words } from './format.js';
import { table } from './tables.js';
import { badge, empty, h } from './ui.js';
import { undoName } from './words.js';

const MARKS = { good: '✓', busy: '…', warn: '?', bad: '✕', back: '↩', plain: '' };

// An undo's status is told of the undo: a refund that was paid is done, and not undone.
const UNDO_LOOKS = {
  undoing: ['under way', 'busy'], undone: ['done', 'back'], nothing_to_undo: ['nothing to undo', 'plain'],
  undo_failed: ['failed', 'bad'], undo_accepted: ['written off', 'bad'],
};
const TONES = { succeeded: 'good', running: 'busy', pending: 'warn', unknown: 'warn', rejected: 'bad', failed: 'bad', reversed: 'bad' };
const EFFECT_LOOKS = {
  in_doubt: ['in doubt', 'warn'], disputed: ['contradicted', 'warn'], taken_back: ['changed at provider', 'warn'], lost: ['expired', 'warn'],
};

const isUndoIssued = (step) => step.status in UNDO_LOOKS;

function forwardLook(step) {
  if (step.effect in EFFECT_LOOKS) return EFFECT_LOOKS[step.effect];
  if (isUndoIssued(step)) return step.succeeded ? ['succeeded', 'good'] : ['not confirmed', 'plain'];
  if (step.status === 'accepted') return step.succeeded ? ['left standing', 'warn'] : ['never done', 'bad'];
  return [words(step.status), TONES[step.status] ?? 'plain'];
}

const undoLook = (step) => (step.effect === 'undo_in_doubt' ? EFFECT_LOOKS.in_doubt : UNDO_LOOKS[step.status] ?? ['not issued', 'plain']);

function node(name, [text, tone], kind = '') {
  return h(`div.node.${tone}${kind}`, h('span.mark', { 'aria-hidden': 'true' }, MARKS[tone]), h('b', name), h('small', text));
}

// Forward along the upper line, and back along the lower.
export function diagram(steps) {
  const hasUndo = (step) => step.kind === 'hold' || step.undo || isUndoIssued(step);
  const forward = (step) => node(step.step, forwardLook(step));
  const backward = (step) => node(step.kind === 'hold' ? 'release' : undoName(step.undo), undoLook(step), '.undo');
  const stages = steps.filter((step) => !step.branch_of).map((step) => {
    const members = step.kind === 'parallel' ? steps.filter(({ branch_of }) => branch_of === step.step) : [step];
    return { step, members, undone: members.filter(hasUndo) };
  });
  const firstUndo = stages.findIndex(({ undone }) => undone.length);
  const lastUndo = stages.findLastIndex(({ undone }) => undone.length);

  return h('div.scroll', { id: 'diagram', tabindex: 0, role: 'group', 'aria-label': 'Steps in order, each with its undo' },
    h('ol.diagram', stages.map(({ step, members, undone }, index) => h('li',
      members.some(({ pivot }) => pivot) ? h('span.kind.pivot', { title: 'The point of no return' }, 'pivot')
        : h('span.kind', step.kind === 'saga' ? 'children' : step.kind),
      h(`div.forward${members.length > 1 ? '.parallel' : ''}`, members.map(forward)),
      h(`div.backward${index >= firstUndo && index < lastUndo ? '.linked' : ''}`, undone.map(backward))))));
}

// A command with an open case has its button beside that case.
export function commands(saga, steps, outbox, openCases) {
  const issued = steps.filter((step) => step.kind !== 'parallel' && !['not_started', 'skipped'].includes(step.status));
  const rows = issued.flatMap((step) => [
    { ...step, command: step.step, look: forwardLook(step) },
    ...(isUndoIssued(step) ? [{ ...step, command: `${step.step}.undo`, look: undoLook(step), effect_id: null,
      executions: step.undo_executions, lookups: step.undo_lookups }] : []),
  ]);
  const whereabouts = (row) => {
    const queued = outbox.find(({ command }) => command === row.command);
    if (!queued) return null;
    return h('small', queued.mode, ' in ', h('bdi', queued.queue), queued.paused && ' (paused)',
      queued.claimed_at ? [', leased to ', h('bdi', queued.worker ?? 'a worker'), ' until '] : ', due ', moment(queued.due_at));
  };
  if (!rows.length) return empty('No command has been issued.');
  return table('commands', {
    Command: (row) => [h('b', row.command), row.effect_id && h('small.id.effect', { title: 'Effect id' }, row.effect_id), whereabouts(row)],
    Status: (row) => h('div.buttons', badge(...row.look),
      !openCases.some(({ command }) => command === row.command) && resolveButton(saga, { command: row.command, undo: row.undo })),
    Sent: (row) => [`${row.executions}×`, row.lookups > 0 && h('small', plural(row.lookups, 'lookup'))],
  }, rows);
}
