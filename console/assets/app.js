// Signing in, and which page is shown.
import { call, hasSession, me, onSessionChange, signIn, signOut } from './api.js';
import { overviewPage } from './overview.js';
import { reviewPage, sagasPage } from './lists.js';
import { sagaPage } from './saga.js';
import { field, go, h, muted, problem, reload, route, toast } from './ui.js';

const PAGES = new Map([['/', overviewPage], ['/sagas', sagasPage], ['/saga', sagaPage], ['/review', reviewPage]]);
const REFRESH_MS = 15000;
const THEME = 'saga-console.theme';
const THEMES = ['auto', 'light', 'dark'];

const $ = (selector) => document.querySelector(selector);
const main = $('main');
let latestVisit = 0;

function place() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { path: path || '/', params: Object.fromEntries(new URLSearchParams(query)) };
}

function showSignIn(message) {
  latestVisit++;
  me.role = null;
  $('dialog')?.remove();
  $('header').hidden = true;
  document.title = 'Sign in · Saga console';

  const role = h('input', { name: 'role', autocomplete: 'username', autocapitalize: 'none', required: true });
  const password = h('input', { name: 'password', type: 'password', autocomplete: 'current-password', required: true });
  const button = h('button.primary', 'Sign in');
  const complaint = problem(message);
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    complaint.textContent = '';
    try {
      await signIn(role.value, password.value);
      await show();
    } catch (error) {
      complaint.textContent = error.message;
      button.disabled = false;
      password.focus();
      password.select();
    }
  };
  main.removeAttribute('aria-busy');
  main.replaceChildren(h('form.card.sign-in', { onsubmit },
    h('img', { src: 'icon.svg', alt: '', width: 44, height: 44 }),
    h('div', h('h1', 'Saga console'), muted('Sign in with your own PostgreSQL role. It decides what you may see and do.')),
    field('Role', role), field('Password', password), complaint, button));
  role.focus();
}

async function contentOf({ path, params }, background) {
  if (!me.role) Object.assign(me, await call('me'));
  $('#who').replaceChildren(h('b', me.role), ` on ${me.database}`, me.standby ? ' (standby)' : '');
  if (!me.may_read) throw new Error(`The role ${me.role} has neither reader nor operator access. saga_grant gives it.`);
  if (!PAGES.has(path)) throw new Error('There is no such page.');
  return PAGES.get(path)(params, background);
}

async function show(background = false) {
  if (!hasSession()) return showSignIn();
  const visit = ++latestVisit;
  const here = place();
  if (!background) main.setAttribute('aria-busy', 'true');
  const content = await contentOf(here, background).catch((error) => [
    h('div.heading', h('h1', 'This page could not be shown'), h('button', { onclick: reload }, 'Try again')),
    problem(error.message),
  ]);
  if (visit !== latestVisit) return;

  const focusedId = main.contains(document.activeElement) && document.activeElement.id;
  main.replaceChildren(...content.filter(Boolean));
  main.removeAttribute('aria-busy');
  $('header').hidden = false;
  document.title = `${$('h1').textContent} · Saga console`;
  for (const link of document.querySelectorAll('[data-pages]')) {
    link.setAttribute('aria-current', link.dataset.pages.split(' ').includes(here.path) ? 'page' : 'false');
  }
  const focused = focusedId && document.getElementById(focusedId);
  (focused || (background ? null : main))?.focus({ preventScroll: true });
}

function applyTheme(theme) {
  localStorage.setItem(THEME, theme);
  document.documentElement.dataset.theme = theme;
  $('#theme').textContent = `Theme: ${theme}`;
}

$('#theme').onclick = () => applyTheme(THEMES[(THEMES.indexOf(localStorage.getItem(THEME)) + 1) % THEMES.length]);
$('#skip').onclick = () => main.focus();
$('#sign-out').onclick = () => signOut().then(() => showSignIn(), (error) => showSignIn(error.message));

// A whole id or a customer's reference leads to its saga, and anything else to the ids that begin with it.
async function routeTo(typed) {
  // A pasted id often brings spaces along, but an id may also have them.
  const asTyped = await call('search', { prefix: typed });
  const text = asTyped.length ? typed : typed.trim();
  const [first] = text === typed ? asTyped : await call('search', { prefix: text });
  if (first?.saga_id === text) return route('/saga', { id: text });

  const referred = text ? await call('sagas', { reference: text }) : [];
  if (referred.length === 1) return route('/saga', { id: referred[0].saga_id });
  return route('/sagas', referred.length ? { reference: text } : { prefix: text });
}

$('#find').onsubmit = async (event) => {
  event.preventDefault();
  try {
    go(await routeTo(new FormData(event.target).get('id')));
    event.target.reset();
  } catch (error) {
    toast(error.message);
  }
};

addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  $('#find input').focus();
});
addEventListener('hashchange', (event) => {
  $('dialog')?.remove();
  show().then(() => event.newURL && scrollTo(0, 0));
});
addEventListener('session-ended', (event) => showSignIn(event.detail));
onSessionChange(() => location.reload());

// Only the overview changes by itself: elsewhere, an operator acts on the version that is on the screen.
async function keepFresh() {
  if (hasSession() && !document.hidden && !main.hasAttribute('aria-busy')) {
    await (place().path === '/' ? show(true) : call('me', {}, true).catch(() => {}));
  }
  setTimeout(keepFresh, REFRESH_MS);
}

applyTheme(localStorage.getItem(THEME) ?? THEMES[0]);
show();
setTimeout(keepFresh, REFRESH_MS);
