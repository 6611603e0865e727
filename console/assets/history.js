import { call, me } from './api.js';

// Up to 100 entries of a saga's history, each with its rows of saga_data.
export async function fetchEntries(saga_id, from, to) {
  const entries = await call('history', { saga_id, from, to });
  const data = me.may_see_data ? await call('data', { saga_id, from, to }) : [];
  return entries.map((entry) => ({ ...entry, data: data.filter(({ version }) => version === entry.version) }));
}

export const noteOf = (entry) => entry.data.find(({ kind }) => kind === 'note')?.text;
