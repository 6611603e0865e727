import { call, me } from './api.js';
import { isUndo } from './words.js';

// Up to 100 entries of a saga's history, each with its rows of saga_data.
export async function fetchEntries(saga_id, from, to) {
  const entries = await call('history', { saga_id, from, to });
  const data = me.may_see_data ? await call('data', { saga_id, from, to }) : [];
  return entries.map((entry) => ({ ...entry, data: data.filter(({ version }) => version === entry.version) }));
}

export const noteOf = (entry) => entry.data.find(({ kind }) => kind === 'note')?.text;

export const FAILURES = ['rejected', 'retry', 'error', 'failed', 'unknown', 'reversed', 'absent'];

// These take a line of a summary, which has the entries of one step.
export const latest = (line, undo, ...events) => line.entries.findLast((entry) => isUndo(entry.command) === undo && events.includes(entry.event));
export const wasRefused = (line) => !line.succeeded && latest(line, false, ...FAILURES, 'pending', 'lease_expired')?.event === 'rejected';
