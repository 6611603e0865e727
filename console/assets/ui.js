// What the pages are made of. Strings become text nodes and never markup; the CSP forbids innerHTML.
const PAGE_SIZE = 50;

const TONES = {
  good: 'COMPLETED succeeded resolved_succeeded regranted',
  busy: 'RUNNING running started',
  warn: 'COMPENSATING pending unknown undoing retry lease_expired overdue timed_out deadline hold_expired cancel',
  bad: 'NEEDS_REVIEW rejected failed reversed undo_failed error halted regrant_refused resolved_rejected',
  back: 'undone assigned resolved_retry resolved_accept accepted undo_accepted',
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].split(' ').includes(word)) ?? 'plain';
export const stateTone = ({ status, state }) => (state.endsWith('_UNKNOWN') ? 'warn' : toneOf(status));

const isShown = (child) => child !== null && child !== undefined && child !== false;

// h('a.quiet', {href, onclick}, 'text', [more, children])
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(' ');
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
      else if (name === 'style') Object.assign(element.style, value);
      else if (isShown(value)) element.setAttribute(name, value === true ? '' : value);
    }
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

export function route(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => isShown(value) && value !== '')));
  return `#${path}${query && '?'}${query}`;
}

export const reload = () => dispatchEvent(new Event('hashchange'));

export function go(hash) {
  if (location.hash === hash) reload();
  else location.hash = hash;
}

export const count = (number) => number.toLocaleString('en');
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
export const words = (name) => name.replaceAll('_', ' ');
export const badge = (text, tone = toneOf(text)) => h(`span.badge.${tone}`, text);
export const sagaLink = (id) => h('a.id', { href: route('/saga', { id }) }, id);
export const muted = (...text) => h('span.muted', text);
export const optional = (text) => (text ? h('bdi', text) : muted('–'));
export const empty = (...text) => h('p.empty', text);
export const problem = (message) => h('p.problem', { role: 'alert' }, message);
export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([least]) => seconds >= 2 * least) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;
export const time = (at, text) => h('time', { datetime: at, title: at }, text);

export function moment(at) {
  return time(at, new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' }));
}

export function relative(at) {
  const seconds = secondsBetween(at, Date.now());
  const text = Math.abs(seconds) < 1 ? 'now' : seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
  return time(at, text);
}

export function heading(title, subtitle, ...beside) {
  return h('div.heading', h('div', h('h1', title), h('p.muted', subtitle)), h('div.buttons', beside));
}

export function card(title, beside, ...content) {
  return h('section.card', h('div.card-head', h('h2', title), beside), content);
}

// Each column is a title and a function from a row to its cell.
export function table(columns, rows) {
  return h('div.scroll', h('table',
    h('thead', h('tr', Object.keys(columns).map((title) => h('th', { scope: 'col' }, title)))),
    h('tbody', rows.map((row) => h('tr', Object.values(columns).map((cell) => h('td', cell(row))))))));
}

// The server sends one row more than a page when another follows.
export function pagedTable(columns, rows, path, params, positionOf) {
  const shown = rows.slice(0, PAGE_SIZE);
  const filters = Object.fromEntries(Object.entries(params).filter(([name]) => !name.startsWith('after_')));
  return [
    table(columns, shown),
    h('nav.pager', { 'aria-label': 'Paging' },
      muted(`${count(shown.length)} shown`),
      'after_id' in params && h('a.button', { id: 'first', href: route(path, filters) }, 'First page'),
      rows.length > PAGE_SIZE &&
        h('a.button', { id: 'next', href: route(path, { ...filters, ...positionOf(shown.at(-1)) }) }, 'Next page')),
  ];
}

export function select(name, chosen, choices) {
  return h('select', { name, id: `filter-${name}` },
    choices.map(([value, label]) => h('option', { value, selected: value === (chosen ?? '') }, label)));
}

export function filterBar(path, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(route(path, Object.fromEntries(new FormData(event.target))));
  };
  return h('form.filters', { onsubmit }, fields, h('button', { id: 'apply' }, 'Apply'));
}

let toastTimer;

export function toast(message) {
  const element = document.getElementById('toast');
  element.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 8000);
}
