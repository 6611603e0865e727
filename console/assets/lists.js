// The list of sagas, and the review queue.
import { CASE_KINDS, assignButton, cancelButton, resolveButton } from './actions.js';
import { call } from './api.js';
import {
  badge, empty, field, filterBar, h, heading, muted, optional, pagedTable, relative, sagaLink, select, stateTone, words,
} from './ui.js';

const STATUSES = [
  ['', 'Any'], ['unfinished', 'Unfinished'], ['overdue', 'Overdue'], ['RUNNING', 'Running'],
  ['COMPENSATING', 'Compensating'], ['NEEDS_REVIEW', 'Needs review'], ['COMPLETED', 'Completed'], ['CANCELLED', 'Cancelled'],
];

export async function sagasPage(params) {
  const sagas = await call(params.prefix ? 'search' : 'sagas', params);
  const definitions = await call('definitions');
  const text = (name) => h('input', { name, id: `filter-${name}`, value: params[name], spellcheck: 'false' });
  const columns = {
    Saga: (row) => sagaLink(row.saga_id),
    Definition: (row) => h('bdi', row.definition),
    State: (row) => badge(row.state, stateTone(row)),
    Since: (row) => relative(row.state_since),
    Reason: (row) => optional(row.reason),
    Owner: (row) => optional(row.owner),
    Started: (row) => relative(row.started_at),
  };
  const positionOf = (row) => ({ after_id: row.saga_id, after_at: row.sorted_at, after_finished: String(row.finished) });
  const order = params.prefix ? 'In order of id' : 'The unfinished first, oldest at the top; then the latest to finish';

  return [
    heading('Sagas', params.reference ? `With the customer's reference ${params.reference}` : order),
    h('section.card',
      filterBar('/sagas',
        field('Id begins with', text('prefix')),
        field('Status', select('status', params.status, STATUSES)),
        field('Definition', select('definition', params.definition, [['', 'Any'], ...definitions.map(({ name }) => [name, name])])),
        field('Waiting in state', text('state')),
        field('Owner', text('owner'))),
      sagas.length ? pagedTable(columns, sagas, '/sagas', params, positionOf)
        : empty('No saga matches.', Boolean(params.prefix) && ' Type an id from its beginning, with any prefix such as "o-".')),
  ];
}

export async function reviewPage(params) {
  const cases = await call('cases', params);
  const columns = {
    Saga: (row) => [sagaLink(row.saga_id), h('small', h('bdi', row.definition), ` · version ${row.version}`)],
    Case: (row) => [badge(words(row.kind), 'bad'), ' ', h('code', row.command), h('small', CASE_KINDS[row.kind]?.what)],
    Opened: (row) => relative(row.opened_at),
    Owner: (row) => (row.owner ? h('bdi', row.owner) : muted('nobody')),
    Actions: (row) => h('div.buttons', resolveButton(row, row.command, row.kind), assignButton(row),
      !CASE_KINDS[row.kind]?.pastPivot && cancelButton(row)),
  };
  const positionOf = (row) => ({ after_at: row.opened_at, after_id: row.saga_id, after_command: row.command, after_kind: row.kind });

  return [
    heading('Review', 'Open cases, oldest first'),
    h('section.card',
      filterBar('/review',
        field('Kind', select('kind', params.kind, [['', 'Any'], ...Object.keys(CASE_KINDS).map((kind) => [kind, words(kind)])])),
        field('Owner', select('whose', params.whose, [['', 'Anyone'], ['mine', 'Me'], ['unowned', 'Nobody']]))),
      cases.length ? pagedTable(columns, cases, '/review', params, positionOf)
        : empty(Object.keys(params).length ? 'No open case matches.' : 'No case is open.')),
  ];
}
