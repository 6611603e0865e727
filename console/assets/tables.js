// Tables, their pages and their filters.
import { count } from './format.js';
import { go, h, muted, route } from './ui.js';

// Each column is a title and a function from a row to its cell. On a phone a cell shows its own title.
export function table(name, columns, rows, heads = {}) {
  return h('div.scroll', { id: `table-${name}` }, h('table',
    h('thead', h('tr', Object.keys(columns).map((title) => h('th', { scope: 'col' }, heads[title] ?? title)))),
    h('tbody', rows.map((row) => h('tr', Object.entries(columns).map(([title, cell]) =>
      h('td', { 'data-title': title }, h('div', cell(row)))))))));
}

export const filtersOf = (params) => Object.fromEntries(Object.entries(params).filter(([name]) => !name.startsWith('after_')));

// A page whose rows have all gone gives way to the one before it.
export async function fetchPage(path, params, fetchRows) {
  const page = await fetchRows(params);
  if (page.rows.length || !page.behind) return page;
  const earlier = { ...filtersOf(params), ...page.previous };
  if (location.hash.startsWith(`#${path}?`)) history.replaceState(null, '', route(path, earlier));
  return fetchRows(earlier);
}

export function totalOf({ ahead, behind, counted_up_to: most = Infinity }) {
  return Math.max(ahead, behind) > most ? `over ${count(Math.min(ahead, most) + Math.min(behind, most))}` : count(ahead + behind);
}

export function pager(path, params, page) {
  const { rows, ahead, behind } = page;
  const link = (id, label, place) => h('a.button', { id, href: route(path, { ...filtersOf(params), ...place }) }, label);
  const range = behind > page.counted_up_to ? count(rows.length) : `${count(behind + 1)} to ${count(behind + rows.length)}`;
  return h('nav.pager', { 'aria-label': 'Paging' },
    muted(`${range} of ${totalOf(page)}`),
    page.previous && link('first', 'First'),
    behind > 0 && link('previous', 'Previous', page.previous),
    ahead > rows.length && link('next', 'Next', page.next));
}

export const textFilter = (name, params, placeholder) =>
  h('input', { name, id: `filter-${name}`, value: params[name], placeholder, spellcheck: 'false', autocapitalize: 'none' });

export function filterBar(path, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(route(path, Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value.trim()))));
  };
  return h('form.filters', { onsubmit }, fields, h('button', { id: 'apply' }, 'Apply'));
}
