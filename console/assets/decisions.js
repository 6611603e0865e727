// Sends an operator's decision with the version that was on the screen, and finds out what became of it.
import { NoAnswer, call, me } from './api.js';
import { fetchEntries, noteOf } from './history.js';

const EVENTS = { assign: 'assigned', cancel: 'cancel', amend: 'amended', migrate: 'migrated', note: 'noted' };

const NOT_APPLIED = {
  version_conflict: 'the saga has moved on since it was shown.',
  too_late: 'the saga is past its point of no return.',
  duplicate: 'that is already so.',
  stale: 'the command has its final answer.',
  unexpected: 'the command was never issued.',
};

function recorded(saga, { disposition, state, version }) {
  const where = state ? ` ${saga.saga_id} is ${state}.` : '';
  return {
    isRecorded: true,
    version,
    message: disposition === 'deferred' ? `Recorded. The cancel of ${saga.saga_id} is waiting: it may still be too late.` : `Recorded.${where}`,
  };
}

const entriesSince = (saga) => fetchEntries(saga.saga_id, saga.version + 1, saga.version + 100);

function isOwn(entry, name, { note, resolution, command = null }) {
  return entry.actor === me.role && entry.event === (EVENTS[name] ?? `resolved_${resolution}`) && entry.command === command
    && (!me.may_see_data || noteOf(entry) === note);
}

// {isRecorded, message}. With `isOvertaken` it cannot be sent again, and `entries` has what happened meanwhile.
// With `isUnknown` it may have been recorded.
export async function decide(name, saga, answers) {
  let result;
  try {
    result = await call(name, { ...answers, saga_id: saga.saga_id, version: saga.version });
  } catch (error) {
    if (!(error instanceof NoAnswer)) return { message: error.message };
  }
  if (['applied', 'deferred', 'conflict'].includes(result?.disposition)) return recorded(saga, result);
  if (result && ['amend', 'migrate'].includes(name) && result.disposition !== 'version_conflict') {
    return { message: `Nothing was changed. ${result.disposition === 'duplicate' ? 'That is already so.' : result.reason}` };
  }

  // The reply was lost, or this is the second sending of a decision whose reply was.
  const entries = await entriesSince(saga).catch(() => null);
  const own = entries?.find((entry) => isOwn(entry, name, answers));
  if (own) return recorded(saga, { ...entries.at(-1), disposition: own.disposition });
  if (!result) {
    return { isUnknown: true, message: 'The reply was lost, so this may or may not have been recorded. It is safe to send it again.' };
  }
  return { isOvertaken: true, entries: entries ?? [], message: `Nothing was changed: ${NOT_APPLIED[result.disposition] ?? result.disposition}` };
}
