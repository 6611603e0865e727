// The list of sagas.
import { arrayOf, call } from './api.js';
import { findIds, findLabelled, labelsMeant } from './find.js';
import { asOfNow, moment, momentWithAge } from './format.js';
import { amountOf } from './money.js';
import { fetchPage, filterBar, filtersOf, pager, table, textFilter, totalOf } from './tables.js';
import { empty, field, h, heading, optional, refreshButton, route, sagaLink, select, stateBadge } from './ui.js';

const STATUSES = [
  ['', 'Any'], ['unfinished', 'Unfinished'], ['overdue', 'Overdue'], ['in_doubt', 'In doubt'], ['RUNNING', 'Running'],
  ['COMPENSATING', 'Compensating'], ['NEEDS_REVIEW', 'Needs review'], ['COMPLETED', 'Completed'], ['CANCELLED', 'Cancelled'],
];

// The filters that only links set.
const LINKED = {
  parent: 'Children of', queue: 'With a command in the queue', within: 'Finished in the last', reference: "With the customer's reference",
};

export const labelLinks = (labels) => h('span.labels', Object.entries(labels ?? {}).map(([name, value]) =>
  h('a', { href: route('/sagas', { label: `${name}=${value}` }) }, h('bdi', name), '=', h('bdi', value))));

const COLUMNS = {
  Saga: (row) => [sagaLink(row.saga_id), h('small', h('bdi', row.definition), ' ', labelLinks(row.labels))],
  Amount: (row) => optional(amountOf(row)),
  State: (row) => [stateBadge(row), row.reason && h('small', optional(row.reason))],
  Since: (row) => momentWithAge(row.state_since),
  Owner: (row) => optional(row.owner),
  Started: (row) => moment(row.started_at),
};

async function otherMatches(typed, { whole }, labels) {
  const labelled = await findLabelled(typed, labels);
  return [
    whole.length > 0 && h('p.hint', 'You may mean ', whole.map((id, index) => [index > 0 && ', ', sagaLink(id)]), '.'),
    labelled.ahead > 0 && h('p.hint', h('a', { href: route('/sagas', { label: typed.trim() }) },
      `Sagas with this label: ${totalOf(labelled)}`)),
  ];
}

export async function sagasPage(params) {
  const { names, labels } = await call('definitions');
  const found = params.prefix ? await findIds(params.prefix) : null;
  const meant = { labels: params.label ? labelsMeant(params.label, labels) : null, beginnings: found && arrayOf(found.beginnings) };
  const page = await fetchPage('/sagas', params, (given) => call(found ? 'search' : 'sagas', { ...given, ...meant }));
  const linked = Object.keys(LINKED).filter((name) => params[name]);

  return [
    heading('Sagas', `${found ? 'In order of id' : 'The oldest unfinished first, then the latest to finish'}, ${asOfNow()}`, refreshButton()),
    h('section.card',
      filterBar('/sagas',
        field('Id begins with', textFilter('prefix', params)),
        labels.length > 0 && field('Label', textFilter('label', params, `${labels[0]}=…`)),
        field('Status', select('status', params.status, STATUSES)),
        field('Definition', select('definition', params.definition, [['', 'Any'], ...names.map((name) => [name, name])])),
        field('State', textFilter('state', params)),
        field('Owner', textFilter('owner', params)),
        linked.map((name) => h('input', { type: 'hidden', name, value: params[name] }))),
      linked.map((name) => h('p.hint', `${LINKED[name]} `, h('bdi', params[name]), '. ',
        h('a', { href: route('/sagas', { ...filtersOf(params), [name]: null }) }, 'Drop this filter'))),
      found && await otherMatches(params.prefix, found, labels),
      page.rows.length ? [table('sagas', COLUMNS, page.rows), pager('/sagas', params, page)]
        : empty(found?.whole.length ? 'No other saga matches.' : 'No saga matches.',
          found && !found.whole.length && ' A purged saga is gone, and the payment of one that a restore has lost is an orphan.')),
  ];
}
