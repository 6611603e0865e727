// What holds for every page: that it may be out of date, and that the database is inactive.
import { moment } from './format.js';
import { h, reload, route } from './ui.js';

const SLOW_MS = 4000;

const age = document.getElementById('age');
const inactive = document.getElementById('inactive');
let shownAt = null;

// Without a reason, it takes the warning away.
export function warnOfAge(reason) {
  const isOld = Boolean(reason && shownAt);
  document.body.classList.toggle('old', isOld);
  age.hidden = !isOld;
  age.replaceChildren(...(isOld ? [
    h('p', h('b', reason), ' What you see is from ', moment(shownAt), '.'),
    h('button', { onclick: reload }, 'Refresh'),
  ] : []));
}

export function noteShown() {
  shownAt = new Date().toISOString();
  warnOfAge(null);
}

// Warns while the work is slow, and after it has failed.
export async function watch(work) {
  const timer = setTimeout(warnOfAge, SLOW_MS, 'The server is not answering.');
  try {
    return await work();
  } catch (error) {
    warnOfAge(error.message);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

export function showActivity(isActive) {
  inactive.hidden = isActive !== false;
  if (inactive.hidden || inactive.hasChildNodes()) return;
  inactive.append(h('p', h('b', 'This database is inactive, as after a restore.'),
    ' Nothing is charged, shipped or refunded, and an order may have got further than it shows. An administrator must',
    ' reconcile with the providers and then activate it. Payments of lost orders are listed under ',
    h('a', { href: route('/orphans') }, 'Orphans'), '.'));
}
