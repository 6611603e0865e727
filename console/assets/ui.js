// What the pages are made of. Strings become text nodes and never markup; the CSP forbids innerHTML.

const STATUS_TONES = { COMPLETED: 'good', RUNNING: 'busy', COMPENSATING: 'warn', NEEDS_REVIEW: 'bad', CANCELLED: 'plain' };

export const stateTone = ({ status, state }) => (/_(UNKNOWN|REJECTED)$/.test(state) ? 'warn' : STATUS_TONES[status]);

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

export const reload = () => dispatchEvent(new Event('reload'));

export function go(hash) {
  if (location.hash === hash) reload();
  else location.hash = hash;
}

// A long name may wrap after its punctuation, and so need not inside a word.
export const wrappable = (name) => name.split(/(?<=[_/.>])/).flatMap((part, index) => [index > 0 && h('wbr'), part]);

export const badge = (text, tone) => h(`span.badge.${tone}`, wrappable(text));
export const stateBadge = (saga) => badge(saga.state, stateTone(saga));
export const sagaLink = (id) => h('a.id', { href: route('/saga', { id }) }, wrappable(id));
export const muted = (...text) => h('span.muted', text);
export const optional = (text) => (text ? h('bdi', wrappable(text)) : muted('–'));
export const empty = (...text) => h('p.empty', text);
export const problem = (message) => h('p.problem', { role: 'alert' }, message);
export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));
export const refreshButton = () => h('button', { id: 'refresh', onclick: reload }, 'Refresh');

export function heading(title, subtitle, ...beside) {
  return h('div.heading', h('div', h('h1', title), h('p.muted', subtitle)), h('div.buttons', beside));
}

export function card(title, beside, ...content) {
  return h('section.card', h('div.card-head', h('h2', title), beside), content);
}

export const callout = (tone, title, text, ...buttons) =>
  h(`section.card.callout.${tone}`, h('div', h('h2', title), h('p', text)), h('div.buttons', buttons));

export function select(name, chosen, choices) {
  return h('select', { name, id: `filter-${name}` },
    choices.map(([value, label]) => h('option', { value, selected: value === (chosen ?? '') }, label)));
}

// It stays until it is closed or replaced. Without a message, it goes.
export function notify(message, tone = 'good') {
  const notice = document.getElementById('notice');
  notice.className = message ? tone : '';
  notice.replaceChildren(...(message ? [h('p', message), h('button', { onclick: () => notify() }, 'Close')] : []));
}
