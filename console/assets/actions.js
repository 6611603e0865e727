// The buttons that repair one saga. Each is offered only if the role may use it and saga_choices says that it works.
import { call, may, me } from './api.js';
import { choiceList, workingChoices } from './choices.js';
import { decide } from './decisions.js';
import { ask, checkJson, jsonField } from './dialog.js';
import { moment } from './format.js';
import { noteOf } from './history.js';
import { field, h, notify } from './ui.js';
import { CASE_KINDS, commandName, eventInWords, isUndo } from './words.js';

const RESULT = "The provider's answer";

export const choiceOf = (saga, name) => saga.choices.find(({ choice }) => choice === name);

function meanwhile(entries) {
  const line = (entry) => h('li', h('b', eventInWords(entry).text),
    h('small', 'by ', h('bdi', entry.actor), ', ', moment(entry.occurred_at)), noteOf(entry) && h('blockquote', noteOf(entry)));
  return h('ul.meanwhile', entries.filter((entry, index) => noteOf(entry) || index >= entries.length - 5).map(line));
}

async function send(name, saga, answers) {
  const outcome = await decide(name, saga, answers);
  if (!outcome.isOvertaken) return outcome;
  return {
    ...outcome,
    message: `${outcome.message} Your note is kept on the saga's page until you record or discard it.`,
    detail: meanwhile(outcome.entries),
    next: may('note') && { label: 'Record only my note', send: ({ note }) => decide('note', saga, { note }) },
  };
}

// describe() gives the dialog, and its prepare(answers) may check the answers and add to them.
function actionButton(saga, name, label, describe, key = '') {
  async function onclick() {
    try {
      const { prepare = (answers) => answers, ...dialog } = await describe();
      if (document.querySelector('dialog')) return;
      ask({ subject: saga.saga_id, ...dialog, send: (answers) => send(name, saga, prepare(answers)) });
    } catch (error) {
      notify(error.message, 'bad');
    }
  }
  return may(name) && h('button', {
    type: 'button', id: `${label} ${saga.saga_id} ${key}`, 'data-action': name, 'aria-label': `${label} ${saga.saga_id}`, onclick,
  }, label);
}

export const ownerField = () => field('Owner', h('input', { name: 'owner', value: me.role, autocapitalize: 'none' }), 'Leave it empty for nobody.');

export const assignButton = (saga, key) => actionButton(saga, 'assign', 'Assign', () => ({
  title: 'Assign',
  explanation: saga.owner ? ['Its owner is now ', h('bdi', saga.owner), '.'] : 'Nobody looks after this saga yet.',
  fields: ownerField(),
  prepare: (answers) => ({ ...answers, owner: answers.owner.trim() }),
}), key);

export const noteButton = (saga, label = 'Add a note') => actionButton(saga, 'note', label, () => ({
  title: 'Add a note', explanation: 'Nothing else about the saga changes.',
}));

export const cancelButton = (saga, key) => choiceOf(saga, 'cancel')?.works && actionButton(saga, 'cancel', 'Cancel saga', () => ({
  title: 'Cancel saga',
  explanation: choiceOf(saga, 'cancel').effect === 'waits'
    ? 'A step that cannot be undone may already have happened, so the cancel will wait for its outcome. If it has happened, the saga '
      + 'goes on and nothing is refunded. Children that can still turn back do so. Promise the customer nothing yet.'
    : 'No further step runs, and those that took effect are undone. You cannot take this back.',
  style: 'danger',
}), key);

export const amendButton = (saga) => choiceOf(saga, 'amend').works && actionButton(saga, 'amend', 'Amend', async () => ({
  title: 'Amend',
  explanation: 'Changes the order, such as its address or its card. If a step has already acted on what would change, nothing changes.',
  fields: [
    me.may_see_data && h('details', { open: true }, h('summary', { tabindex: -1 }, 'The input now'),
      h('pre', { tabindex: -1 }, (await call('input', { saga_id: saga.saga_id }))[0]?.text)),
    field('The change', jsonField('patch', { required: true, autofocus: true, placeholder: '{"address": "Busan"}' }),
      'JSON with only the keys to change. null removes a key, and a list is replaced whole. Amounts are in minor units: 19.99 USD is 1999.'),
  ],
  prepare(answers) {
    const patch = checkJson('The change', answers.patch, '{"address": "Busan"}');
    if (patch === null || typeof patch !== 'object' || Array.isArray(patch)) {
      throw new Error('The change must name the keys to change, as in {"address": "Busan"}.');
    }
    return answers;
  },
}));

export function migrateButton(saga, versions) {
  const others = versions.filter(({ version }) => version !== saga.definition_version);
  const option = ({ version, defined_at, defined_by }) => h('option', { value: version },
    `${version}${version < saga.definition_version ? ' (older)' : ''}, by ${defined_by}, ${moment(defined_at).textContent}`);
  return choiceOf(saga, 'migrate').works && others.length > 0 && actionButton(saga, 'migrate', 'Migrate', () => ({
    title: 'Migrate',
    explanation: [`It runs version ${saga.definition_version} of `, h('bdi', saga.definition), '. Steps that have not run will come from the ',
      'other version, and one that an error stopped is tried again. If that would change a step that has run, nothing changes.'],
    fields: field('To version', h('select', { name: 'to_version' }, others.map(option))),
  }));
}

function withResult(answers, command) {
  const result = answers.result?.trim();
  if (result) checkJson(RESULT, result, '{"id": "pi_123"}');
  return { ...answers, command, result };
}

const correctButton = (saga, command) => actionButton(saga, 'resolve', 'Correct', () => ({
  title: `Correct the result of ${command}`,
  explanation: 'If a later step has stopped because this result lacks something, give the whole result. Then try that step again.',
  fields: field(RESULT, jsonField('result', { required: true }), 'JSON.'),
  prepare: (answers) => withResult({ ...answers, resolution: 'succeeded' }, command),
}), command);

// `undo` is the name of the step's undo, and `kind` that of the case, if there is one.
export function resolveButton(saga, { command, kind, undo }) {
  const choices = workingChoices(saga.choices, command);
  if (!choices.length) return false;
  if (choices.every(({ effect }) => effect === 'corrects_result')) return correctButton(saga, command);

  return actionButton(saga, 'resolve', 'Resolve', () => {
    const result = jsonField('result', { rows: 2, disabled: true });
    const resultField = field(RESULT, result, 'Optional JSON, for later steps that read it.');
    const refusals = new Set(saga.choices.filter((choice) => choice.command === command && choice.refusal).map(({ refusal }) => refusal));
    const onChosen = ({ choice }) => {
      result.disabled = resultField.hidden = choice !== 'succeeded' || isUndo(command);
    };
    resultField.hidden = true;
    return {
      title: `Resolve ${commandName(command, undo)}`,
      explanation: CASE_KINDS[kind] ? `${CASE_KINDS[kind].what} ${CASE_KINDS[kind].how}`
        : 'This command is still open, and the saga is seeing to it. It needs nothing from you unless you know better.',
      fields: [
        choiceList(choices, commandName(command, undo), onChosen),
        refusals.size > 0 && h('small', 'Why there is no other choice: ', [...refusals].join(' ')),
        resultField,
      ],
      prepare: (answers) => withResult(answers, command),
    };
  }, `${command} ${kind}`);
}
