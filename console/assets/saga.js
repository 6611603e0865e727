// The page of one saga.
import { amendButton, assignButton, cancelButton, migrateButton, noteButton } from './actions.js';
import { call, me } from './api.js';
import { familyCard } from './family.js';
import { asOfNow, moment, words } from './format.js';
import { labelLinks } from './sagas.js';
import { situation } from './situation.js';
import { commands, diagram } from './steps.js';
import { summaryCard } from './summary.js';
import { table } from './tables.js';
import { timeline } from './timeline.js';
import { card, h, heading, muted, optional, refreshButton, route, stateBadge, wrappable } from './ui.js';

function facts(saga) {
  const entries = {
    State: stateBadge(saga),
    Reason: optional(saga.reason),
    Owner: optional(saga.owner),
    Started: moment(saga.started_at),
    ...(saga.finished ? { Finished: moment(saga.finished_at) } : { Deadline: moment(saga.deadline) }),
    Reference: h('span.id', saga.reference),
    ...(saga.labels && { Labels: labelLinks(saga.labels) }),
  };
  return h('dl.card.facts', Object.entries(entries).map(([name, value]) => h('div', h('dt', name), h('dd', value))));
}

function closedCases(cases, writtenOff) {
  const closed = cases.filter(({ closed_at }) => closed_at);
  const how = ({ resolution, command }) => (resolution === 'accept' && writtenOff.includes(command) ? 'written off' : resolution);
  return closed.length > 0 && card('Closed cases', null, table('closed', {
    Case: (row) => [words(row.kind), ' ', h('code', row.command)],
    Resolution: (row) => [how(row), h('small', 'by ', h('bdi', row.closed_by), ', ', moment(row.closed_at))],
  }, closed));
}

export async function sagaPage({ id }) {
  const found = await call(me.may_see_data ? 'saga-with-data' : 'saga', { saga_id: id });
  if (!found.saga) {
    return [heading('No such saga', [h('span.id', id), ' was never started here, or has been purged. ',
      h('a', { href: route('/sagas', { prefix: id }) }, 'Search for ids like it')])];
  }
  const saga = Object.assign(found.saga, { choices: found.choices });
  const effectOf = (name) => found.summary.find(({ saga_id, step }) => saga_id === id && step === name)?.effect;
  const steps = found.steps.map((step) => ({ ...step, undo: found.undos[step.step], effect: effectOf(step.step) }));
  const writtenOff = steps.filter(({ status }) => status === 'undo_accepted').map(({ step }) => `${step}.undo`);

  return [
    heading(h('span.id', wrappable(saga.saga_id)), [h('bdi', saga.definition), ` v${saga.definition_version}, ${asOfNow()}`],
      refreshButton(), assignButton(saga), noteButton(saga), amendButton(saga), migrateButton(saga, found.versions), cancelButton(saga)),
    ...situation(found),
    summaryCard(found),
    facts(saga),
    familyCard(found),
    card('Steps', muted('Undos run from right to left'), diagram(steps)),
    h('div.columns',
      card('Timeline', !me.may_see_data && muted('Your role does not see payloads or notes'), await timeline(saga, writtenOff)),
      h('div.stack',
        card('Commands', null, commands(saga, steps, found.outbox, found.cases.filter(({ closed_at }) => !closed_at))),
        closedCases(found.cases, writtenOff))),
  ];
}
