// Which page is shown, and when it is shown anew.
import { call, hasSession, me, onSessionChange, signOut } from './api.js';
import { noteShown, showActivity, warnOfAge, watch } from './banners.js';
import { routeTo } from './find.js';
import { orphansPage } from './orphans.js';
import { overviewPage } from './overview.js';
import { keepingPlace } from './place.js';
import { reviewPage } from './review.js';
import { sagaPage } from './saga.js';
import { sagasPage } from './sagas.js';
import { signInForm } from './sign-in.js';
import { go, h, notify, problem, reload } from './ui.js';

const PAGES = new Map([
  ['/', overviewPage], ['/sagas', sagasPage], ['/saga', sagaPage], ['/review', reviewPage], ['/orphans', orphansPage],
]);
const REFRESH_MS = 15000;
const THEME = 'saga-console.theme';
const THEMES = ['auto', 'light', 'dark'];

const $ = (selector) => document.querySelector(selector);
const main = $('main');
let latestVisit = 0;
let shown = {};
let isChecking = false;

function address() {
  const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
  return { path: path || '/', params: Object.fromEntries(new URLSearchParams(query)) };
}

function showSignIn(message) {
  latestVisit++;
  shown = {};
  $('dialog')?.close();
  $('header').hidden = $('#banners').hidden = true;
  notify();
  document.title = 'Sign in · Saga console';
  main.removeAttribute('aria-busy');
  main.replaceChildren(signInForm(message, () => show()));
  $('[name=role]').focus();
}

// Access can be granted or revoked, and the database deactivated, at any time.
async function askStatus({ path, params }, background) {
  Object.assign(me, await call('me', {}, background));
  $('#who').replaceChildren(h('b', me.role), ` on ${me.database}`, me.standby ? ' (standby)' : '');
  const status = me.may_read ? await call('status', { saga_id: path === '/saga' ? params.id : null }, background) : {};
  showActivity(status.active);
  return { access: JSON.stringify([me, status.active]), version: status.version };
}

async function contentOf({ path, params }, background) {
  if (!me.may_read) return failure(`The role ${me.role} has neither reader nor operator access. Ask an administrator for it.`);
  return PAGES.has(path) ? PAGES.get(path)(params, background) : failure('There is no such page.');
}

const failure = (message) => [
  h('div.heading', h('h1', 'This page could not be shown'), h('button', { id: 'refresh', onclick: reload }, 'Try again')),
  problem(message),
];

async function show(background = false) {
  if (!hasSession()) return showSignIn();
  const visit = ++latestVisit;
  const here = address();
  let status = {};
  let content;
  if (!background) main.setAttribute('aria-busy', 'true');
  try {
    await watch(async () => {
      status = await askStatus(here, background);
      content = await contentOf(here, background);
    });
  } catch (error) {
    if (background) return;
    content = failure(error.message);
  }
  if (visit !== latestVisit) return;

  // Another filter or range is the same page, and another saga or page of a list is not.
  const subject = JSON.stringify([here.path, here.params.id, here.params.after_id]);
  const replace = () => main.replaceChildren(...content.filter(Boolean));
  if (subject === shown.subject) {
    keepingPlace(main, replace);
  } else {
    replace();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  shown = { subject, ...status };
  noteShown();
  main.removeAttribute('aria-busy');
  $('header').hidden = $('#banners').hidden = false;
  document.title = `${$('h1').textContent} · Saga console`;
  for (const link of document.querySelectorAll('[data-pages]')) {
    link.setAttribute('aria-current', link.dataset.pages.split(' ').includes(here.path) ? 'page' : 'false');
  }
}

// Only the overview changes by itself: elsewhere, an operator acts on the version that is on the screen.
async function lookForChanges() {
  const visit = latestVisit;
  if (address().path === '/') return show(true);
  const status = await watch(() => askStatus(address(), true)).catch(() => null);
  if (!status || visit !== latestVisit) return;
  if (status.access !== shown.access) return show(true);
  warnOfAge(status.version !== shown.version && 'This saga has changed.');
}

function check() {
  if (isChecking || !hasSession() || document.hidden || main.hasAttribute('aria-busy')) return;
  isChecking = true;
  lookForChanges().finally(() => { isChecking = false; });
}

function applyTheme(theme) {
  localStorage.setItem(THEME, theme);
  document.documentElement.dataset.theme = theme;
  $('#theme').textContent = `Theme: ${theme}`;
}

$('#theme').onclick = () => applyTheme(THEMES[(THEMES.indexOf(localStorage.getItem(THEME)) + 1) % THEMES.length]);
$('#skip').onclick = () => main.focus();
$('#sign-out').onclick = () => signOut().then(() => showSignIn(), (error) => showSignIn(error.message));
$('#find').onsubmit = async (event) => {
  event.preventDefault();
  try {
    go(await routeTo(new FormData(event.target).get('id')));
    event.target.reset();
  } catch (error) {
    notify(error.message, 'bad');
  }
};

addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  $('#find input').focus();
});
addEventListener('hashchange', () => {
  $('dialog')?.close();
  if ($('#notice.good')) notify();
  show();
});
addEventListener('reload', () => hasSession() && show());
addEventListener('session-ended', (event) => showSignIn(event.detail));
addEventListener('online', check);
document.addEventListener('visibilitychange', check);
onSessionChange(() => location.reload());

applyTheme(localStorage.getItem(THEME) ?? THEMES[0]);
show();
setInterval(check, REFRESH_MS);
