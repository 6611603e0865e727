// One decision for many cases. Each is a call of its own, with its own version and its own result.
import { ownerField } from './actions.js';
import { call, me } from './api.js';
import { choiceList, keyOf, workingChoices } from './choices.js';
import { decide } from './decisions.js';
import { ask } from './dialog.js';
import { count, plural } from './format.js';
import { table } from './tables.js';
import { badge, card, h, reload, sagaLink } from './ui.js';
import { commandName } from './words.js';

const NOTE_HINT = 'Kept in the history of each saga. Closing this dialog stops the rest.';

let latest = null;

const distinct = (rows, keyOfRow) => [...new Map(rows.map((row) => [keyOfRow(row), row])).values()];

// act(row) gives an outcome, as decide() does.
async function runAll(rows, act, { isOpen, show }) {
  const results = [];
  let hasStopped = false;
  for (const row of rows) {
    show(h('p', { role: 'status' }, `${count(results.length)} of ${count(rows.length)} done`));
    hasStopped ||= !isOpen();
    const outcome = hasStopped ? { message: 'Not sent, because the run had stopped.' }
      : await act(row).catch((error) => ({ message: error.message }));
    hasStopped ||= outcome.isUnknown;
    results.push({ ...row, ...outcome });
  }
  const done = results.filter(({ isRecorded }) => isRecorded).length;
  const isWhole = done === rows.length;
  latest = { role: me.role, results, title: `Recorded ${count(done)} of ${count(rows.length)}` };
  return { isRecorded: true, keepsNote: !isWhole, tone: isWhole ? 'good' : 'warn', message: `${latest.title}. The page Review lists each result.` };
}

export function assignAll(cases) {
  const sagas = distinct(cases, (row) => row.saga_id);
  ask({
    subject: plural(sagas.length, 'saga'), title: 'Assign', explanation: 'Each gets this owner.', fields: ownerField(), noteHint: NOTE_HINT,
    send: ({ note, owner }, controls) => runAll(sagas, (row) => decide('assign', row, { note, owner: owner.trim() }), controls),
  });
}

export function resolveAll(cases) {
  const commands = distinct(cases, (row) => JSON.stringify([row.saga_id, row.command]));
  const offered = commands.flatMap((row) => workingChoices(row.choices, row.command)).filter(({ effect }) => effect !== 'corrects_result');
  const names = new Set(commands.map(({ command, undo }) => commandName(command, undo)));
  const ownVersions = new Map();
  let chosen;

  // After our own change to a saga, its other case is judged anew.
  async function resolve(row, note) {
    const version = ownVersions.get(row.saga_id);
    const choices = version ? await call('choices', { saga_id: row.saga_id }) : row.choices;
    if (!workingChoices(choices, row.command).some((choice) => keyOf(choice) === keyOf(chosen))) {
      return { message: 'Left alone: this choice does not fit it, or would do something else to it.' };
    }
    const outcome = await decide('resolve', { ...row, version: version ?? row.version }, { note, command: row.command, resolution: chosen.choice });
    if (outcome.isRecorded) ownVersions.set(row.saga_id, outcome.version);
    return outcome;
  }

  const reach = (choice) => ` · fits ${count(offered.filter((other) => keyOf(other) === keyOf(choice)).length)} of ${count(commands.length)}`;
  ask({
    subject: plural(cases.length, 'case'), title: 'Resolve', noteHint: NOTE_HINT,
    explanation: 'A case is left alone if the choice does not fit it, or if its saga has moved since it was shown.',
    fields: choiceList(distinct(offered, keyOf), names.size === 1 ? [...names][0] : 'each command', (choice) => { chosen = choice; }, reach),
    send({ note }, controls) {
      if (!chosen) throw new Error('No resolution works for these cases now. Open one of them to see why.');
      return runAll(commands, (row) => resolve(row, note), controls);
    },
  });
}

// Of the latest run, until it is put away. What was not recorded comes first.
export function resultsCard() {
  if (latest?.role !== me.role) return false;
  const onclick = () => {
    latest = null;
    reload();
  };
  return card(latest.title, h('button', { onclick }, 'Put away'), table('results', {
    Saga: (row) => [sagaLink(row.saga_id), ' ', h('code', row.command)],
    Result: (row) => (row.isRecorded ? badge('recorded', 'good') : badge(row.isUnknown ? 'unknown' : 'not recorded', 'bad')),
    Detail: (row) => [row.message, row.entries?.length > 0 && ` The latest change was by ${row.entries.at(-1).actor}.`],
  }, latest.results.toSorted((a, b) => Boolean(a.isRecorded) - Boolean(b.isRecorded))));
}
