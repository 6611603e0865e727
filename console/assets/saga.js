// One saga: its cases, steps, commands and timeline.
import { CASE_KINDS, assignButton, cancelButton, correctButton, resolveButton } from './actions.js';
import { call, me } from './api.js';
import {
  badge, card, duration, empty, h, heading, moment, muted, optional, plural, relative, reload, secondsBetween, stateTone, table,
  time, toast, toneOf, words,
} from './ui.js';

const TIMELINE_PAGE = 100;
const UNDO_STATUSES = ['undoing', 'undone', 'nothing_to_undo', 'undo_failed', 'undo_accepted'];
const OPEN_STATUSES = ['running', 'pending', 'unknown'];
const MARKS = { good: '✓', busy: '…', warn: '?', bad: '✕', back: '↩', plain: '' };

const isUndoIssued = (step) => UNDO_STATUSES.includes(step.status);
const forwardStatus = (step) => (isUndoIssued(step) ? (step.succeeded ? 'succeeded' : 'given_up') : step.status);

function facts(saga) {
  const entries = {
    State: badge(saga.state, stateTone(saga)),
    Reason: optional(saga.reason),
    Owner: optional(saga.owner),
    Started: moment(saga.started_at),
    ...(saga.finished ? { Took: duration(secondsBetween(saga.started_at, saga.finished_at)) } : { Deadline: moment(saga.deadline) }),
    Reference: h('span.id', saga.reference),
  };
  return h('dl.card.facts', Object.entries(entries).map(([name, value]) => h('div', h('dt', name), h('dd', value))));
}

function openCase(saga, { kind, command, opened_at }) {
  return h('section.card.case.bad',
    h('div', h('h2', 'Open case: ', words(kind), ' ', h('code', command), ' ', muted(relative(opened_at))),
      h('p', CASE_KINDS[kind]?.what, ' ', CASE_KINDS[kind]?.how)),
    resolveButton(saga, command, kind));
}

function node(name, status, kind = '') {
  const tone = toneOf(status);
  const mark = status === 'undoing' ? '…' : MARKS[tone];
  return h(`div.node.${tone}${kind}`, { 'data-status': status },
    h('span.mark', { 'aria-hidden': 'true' }, mark), h('b', name), h('small', words(status)));
}

// Forward along the upper line, and back along the lower. Once a step's undo is issued, its status is the undo's.
function diagram(steps, undos) {
  const undoOf = (step) => (step.kind === 'hold' ? 'release' : undos?.[step.step]?.replace(/.*\./, ''));
  const forward = (step) => node(step.step, forwardStatus(step));
  const backward = (step) => node(undoOf(step), isUndoIssued(step) ? step.status : 'not_issued', '.undo');
  const stages = steps.filter((step) => !step.branch_of).map((step) => {
    const members = step.kind === 'parallel' ? steps.filter(({ branch_of }) => branch_of === step.step) : [step];
    return { step, members, undone: members.filter(undoOf) };
  });
  const firstUndo = stages.findIndex(({ undone }) => undone.length);
  const lastUndo = stages.findLastIndex(({ undone }) => undone.length);

  return h('div.scroll', { tabindex: 0, role: 'group', 'aria-label': 'Steps in order, each with its undo' },
    h('ol.diagram', stages.map(({ step, members, undone }, index) => h('li',
      members.some(({ pivot }) => pivot) ? h('span.kind.pivot', { title: 'Once it succeeds, there is no way back' }, 'pivot')
        : h('span.kind', step.kind),
      h(`div.forward${members.length > 1 ? '.parallel' : ''}`, members.map(forward)),
      h(`div.backward${index >= firstUndo && index < lastUndo ? '.linked' : ''}`, undone.map(backward))))));
}

function commands(saga, steps, outbox, openCases) {
  const stopped = steps.findLast(({ step }) => openCases.some(({ kind, command }) => kind === 'error' && command === step));
  const mayLackSomething = (row) =>
    row.step_number < stopped?.step_number && row.status === 'succeeded' && ['queue', 'function', 'wait'].includes(row.kind);
  const issued = steps.filter((step) => step.kind !== 'parallel' && !['not_started', 'skipped'].includes(step.status));
  const rows = issued.flatMap((step) => [
    { ...step, command: step.step, open: OPEN_STATUSES.includes(step.status),
      status: forwardStatus(step) },
    ...(isUndoIssued(step) ? [{ ...step, command: `${step.step}.undo`, open: step.status === 'undoing', effect_id: null,
      executions: step.undo_executions, lookups: step.undo_lookups }] : []),
  ]);
  const whereabouts = (row) => {
    const queued = outbox.find(({ command }) => command === row.command);
    if (!queued) return null;
    return h('small', queued.mode, ' in ', h('bdi', queued.queue), queued.paused && ' (paused)',
      queued.claimed_at ? [', leased to ', h('bdi', queued.worker ?? 'a worker'), '; ends '] : ', due ', relative(queued.due_at));
  };
  if (!rows.length) return empty('No command has been issued.');
  return table({
    Command: (row) => [h('b', row.command), row.effect_id && h('small.id.effect', { title: 'Effect id' }, row.effect_id), whereabouts(row)],
    Status: (row) => h('div.buttons', badge(words(row.status), toneOf(row.status)),
      row.open && resolveButton(saga, row.command), mayLackSomething(row) && correctButton(saga, row.command)),
    Sent: (row) => [`${row.executions}×`, row.lookups > 0 && h('small', plural(row.lookups, 'lookup'))],
  }, rows);
}

function datum({ kind, command, text, cut }) {
  if (kind === 'note') return h('blockquote', text);
  return h('details', h('summary', kind === 'payload' ? `payload of ${command}` : kind), h('pre', text),
    cut && h('small', 'This is only the beginning. saga_data has all of it.'));
}

function entry(saga, change, before, data) {
  const details = [
    change.attempt && `${change.mode === 'lookup' ? 'lookup, ' : ''}attempt ${change.attempt}`,
    change.event === 'assigned' && `to ${change.owner ?? 'nobody'}`,
    `by ${change.actor}`,
    change.worker && `on ${change.worker}`,
  ];
  return h(`li.${toneOf(change.event)}`,
    h('span.version', { title: 'Version' }, change.version),
    h('div',
      h('div.event', h('b', change.command, ' ', words(change.event)),
        change.disposition !== 'applied' && badge(words(change.disposition), 'warn'),
        change.state !== before?.state && badge(change.state, stateTone(change))),
      h('small', details.filter(Boolean).flatMap((detail, index) => [index > 0 && ' · ', h('bdi', detail)])),
      h('div.data', data.filter(({ version }) => version === change.version).map(datum))),
    time(change.occurred_at,
      change.version === 1 ? moment(change.occurred_at).textContent : `+${duration(secondsBetween(saga.started_at, change.occurred_at))}`));
}

// The latest versions up to `to`, under a button for those before them.
async function timeline(saga, to) {
  const range = { saga_id: saga.saga_id, from: Math.max(to - TIMELINE_PAGE + 1, 1), to };
  const history = await call('history', range);
  const data = me.may_see_data ? await call('data', range) : [];
  const onclick = async () => {
    try {
      const list = earlier.parentElement;
      earlier.replaceWith(...await timeline(saga, range.from - 1));
      list.focus();
    } catch (error) {
      toast(error.message);
    }
  };
  const earlier = h('li.earlier', h('button', { onclick }, `Show ${plural(Math.min(range.from - 1, TIMELINE_PAGE), 'earlier change')}`));
  return [...(range.from > 1 ? [earlier] : []), ...history.map((change, index) => entry(saga, change, history[index - 1], data))];
}

export async function sagaPage({ id }) {
  const { saga, steps, undos, outbox, cases } = await call('saga', { saga_id: id });
  if (!saga) return [heading('No such saga', [h('span.id', id), ' was never started here, or has been purged.'])];
  const closed = cases.filter(({ closed_at }) => closed_at);
  const open = cases.filter(({ closed_at }) => !closed_at);
  const pastPivot = steps.some(({ pivot, status }) => pivot && status === 'succeeded');

  return [
    heading(h('span.id', saga.saga_id), [h('bdi', saga.definition), ` v${saga.definition_version} · saga version ${saga.version}`],
      h('button', { id: 'refresh', onclick: reload }, 'Refresh'), assignButton(saga), !pastPivot && cancelButton(saga)),
    ...open.map((matter) => openCase(saga, matter)),
    facts(saga),
    card('Steps', muted('Undos run from right to left'), diagram(steps, undos)),
    h('div.columns',
      card('Timeline', !me.may_see_data && muted('Your role does not see payloads or notes'),
        h('ol.timeline', { tabindex: -1 }, await timeline(saga, saga.version))),
      h('div.stack',
        card('Commands', null, commands(saga, steps, outbox, open)),
        closed.length > 0 && card('Closed cases', null, table({
          Case: (row) => [words(row.kind), ' ', h('code', row.command)],
          Resolution: (row) => [row.resolution, h('small', 'by ', h('bdi', row.closed_by), ', ', relative(row.closed_at))],
        }, closed)))),
  ];
}
