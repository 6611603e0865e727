// The open cases, and the choice of several.
import { assignButton, cancelButton, resolveButton } from './actions.js';
import { call, may } from './api.js';
import { assignAll, resolveAll, resultsCard } from './bulk.js';
import { asOfNow, count, momentWithAge, words } from './format.js';
import { amountOf } from './money.js';
import { fetchPage, filterBar, filtersOf, pager, table } from './tables.js';
import { badge, empty, field, h, heading, muted, notify, optional, refreshButton, sagaLink, select } from './ui.js';
import { CASE_KINDS } from './words.js';

const MOST_AT_ONCE = 1000;

function selection(page, params) {
  const total = page.ahead + page.behind;
  const boxes = new Map();
  const status = h('span', { role: 'status' });
  let everyMatch = null;

  const chosen = () => everyMatch ?? page.rows.filter((row) => boxes.get(row).checked);
  const buttons = [['Resolve', resolveAll], ['Assign', assignAll]].map(([label, act]) =>
    h('button', { id: `bulk-${label.toLowerCase()}`, onclick: () => act(chosen()) }, `${label} selected`));

  function update(matches = null) {
    everyMatch = matches;
    const { length } = chosen();
    status.textContent = `${count(length)} selected`;
    wholePage.checked = length >= page.rows.length;
    for (const button of buttons) button.disabled = length === 0;
  }

  function tickAll(checked, matches) {
    for (const box of boxes.values()) box.checked = checked;
    update(matches);
  }

  const wholePage = h('input', { type: 'checkbox', id: 'select-page', onchange: () => tickAll(wholePage.checked) });
  const selectMatches = () => call('cases', { ...filtersOf(params), limit: MOST_AT_ONCE })
    .then(({ rows }) => tickAll(true, rows), (error) => notify(error.message, 'bad'));
  for (const row of page.rows) {
    boxes.set(row, h('input', { type: 'checkbox', 'aria-label': `Select ${row.saga_id} ${row.command}`, onchange: () => update() }));
  }
  update();

  return {
    boxes,
    bar: h('div.selection', h('label', wholePage, ' This page'),
      total > page.rows.length && h('button', { id: 'select-all', onclick: selectMatches },
        total > MOST_AT_ONCE ? `Select the oldest ${count(MOST_AT_ONCE)}` : `Select all ${count(total)} that match`),
      status, buttons),
  };
}

function caseTable(page, params) {
  const { boxes, bar } = may('resolve') ? selection(page, params) : {};
  const keyOf = (row) => `${row.command} ${row.kind}`;
  return [bar, table('cases', {
    Saga: (row) => h('div.ticked', boxes?.get(row), h('div', sagaLink(row.saga_id), h('small', h('bdi', row.definition)))),
    Amount: (row) => optional(amountOf(row)),
    Case: (row) => [badge(words(row.kind), 'bad'), ' ', h('code', row.command), h('small', CASE_KINDS[row.kind]?.what)],
    Opened: (row) => momentWithAge(row.opened_at),
    Owner: (row) => (row.owner ? h('bdi', row.owner) : muted('nobody')),
    ...(may('resolve') && {
      Actions: (row) => h('div.buttons', resolveButton(row, row), assignButton(row, keyOf(row)), cancelButton(row, keyOf(row))),
    }),
  }, page.rows), pager('/review', params, page)];
}

export async function reviewPage(params) {
  const page = await fetchPage('/review', params, (given) => call('cases', { ...given, limit: null }));
  const { names } = await call('definitions');
  return [
    heading('Review', `Open cases, oldest first, ${asOfNow()}`, refreshButton()),
    resultsCard(),
    h('section.card',
      filterBar('/review',
        field('Kind', select('kind', params.kind, [['', 'Any'], ...Object.keys(CASE_KINDS).map((kind) => [kind, words(kind)])])),
        field('Owner', select('whose', params.whose, [['', 'Anyone'], ['mine', 'Me'], ['unowned', 'Nobody']])),
        field('Definition', select('definition', params.definition, [['', 'Any'], ...names.map((name) => [name, name])]))),
      page.rows.length ? caseTable(page, params)
        : empty(Object.keys(filtersOf(params)).length ? 'No open case matches.' : 'No case is open.')),
  ];
}
