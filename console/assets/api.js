// The token is not a cookie: no other site can make a browser send it, and no other port of this host gets it.
const TOKEN = 'saga-console.token';

// Who is signed in, and what the database lets them do.
export const me = {};

export const hasSession = () => localStorage.getItem(TOKEN) !== null;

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
  }).catch(() => {
    throw new Error('The console did not answer.');
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;

  const message = body?.error?.replace(/\n+/g, '\n').trim() ?? `The console answered ${response.status}.`;
  if (response.status === 401 && token && token === localStorage.getItem(TOKEN)) {
    localStorage.removeItem(TOKEN);
    dispatchEvent(new CustomEvent('session-ended', { detail: message }));
  }
  throw new Error(message);
}

export async function signIn(role, password) {
  localStorage.setItem(TOKEN, (await call('sign-in', { role, password })).token);
}

export async function signOut() {
  try {
    await call('sign-out');
  } finally {
    localStorage.removeItem(TOKEN);
  }
}

// Calls back when another tab signs in or out.
export function onSessionChange(listener) {
  addEventListener('storage', (event) => event.key === TOKEN && listener());
}
