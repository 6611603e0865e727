// The token is not a cookie: no other site can make a browser send it, and no other port of this host gets it.
const TOKEN = 'saga-console.token';
const PATIENCE_MS = 40000;

// Who is signed in, and what the database lets them do.
export const me = {};
export const may = (action) => me[`may_${action}`] && !me.standby;

export const hasSession = () => localStorage.getItem(TOKEN) !== null;

// The console gave no answer of its own, so a change may or may not have been made.
export class NoAnswer extends Error {}

export async function call(name, args = {}, background = false) {
  const token = localStorage.getItem(TOKEN);
  const given = Object.entries(args).filter(([, value]) => value !== null && value !== undefined);
  const response = await fetch(`api/${name}`, {
    method: 'POST',
    headers: {
      'Content-Type': 'application/json',
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(background && { 'Saga-Background': 'true' }),
    },
    body: JSON.stringify(Object.fromEntries(given.map(([key, value]) => [key, String(value)]))),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  if (typeof body?.error !== 'string') throw new NoAnswer('The console did not answer.');

  const message = body.error.replace(/\n+/g, '\n').trim();
  if (response.status === 401 && token && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN);
    dispatchEvent(new CustomEvent('session-ended', { detail: message }));
  }
  throw new Error(message);
}

// A list of strings as PostgreSQL writes an array.
export const arrayOf = (strings) => `{${strings.map((text) => `"${text.replace(/["\\]/g, '\\$&')}"`)}}`;

export async function signIn(role, password) {
  localStorage.setItem(TOKEN, (await call('sign-in', { role, password })).token);
}

export async function signOut() {
  try {
    await call('sign-out');
  } finally {
    localStorage.removeItem(TOKEN);
    sessionStorage.clear();
  }
}

// Calls back when another tab signs in or out.
export function onSessionChange(listener) {
  addEventListener('storage', (event) => event.key === TOKEN && listener());
}
