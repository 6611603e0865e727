// The resolutions that the engine says would work, as a question.
import { h, muted } from './ui.js';
import { CHOICE_EFFECTS } from './words.js';

const ORDER = Object.keys(CHOICE_EFFECTS);

// Two choices with the same key do the same to their sagas.
export const keyOf = ({ choice, effect, turns_back }) => [choice, effect, turns_back].join(' ');

export const workingChoices = (choices, command) => choices.filter((choice) => choice.works && choice.command === command);

// onChosen(choice) follows each change. `it` names the command, and remark(choice) may add to a choice's text.
export function choiceList(choices, it, onChosen, remark = () => '') {
  const option = (choice) => {
    const { label, means, isRisky, isDangerous } = CHOICE_EFFECTS[choice.effect];
    const isGrave = isDangerous || choice.turns_back;
    const onchange = ({ target }) => {
      const button = target.form.querySelector('.buttons button:not([type])');
      button.textContent = label;
      button.className = isGrave ? 'danger' : 'primary';
      onChosen(choice);
    };
    return h(`label.choice.${isGrave ? 'bad' : isRisky ? 'warn' : 'busy'}`,
      h('input', { type: 'radio', name: 'resolution', value: choice.choice, required: true, onchange }),
      h('span', h('b', label), ' ', muted(choice.choice, remark(choice)),
        h('small', means(it), choice.turns_back && ' The saga is cancelled, and what it has done is undone.',
          isGrave && h('strong', ' You cannot take this back.'))));
  };
  return h('fieldset', h('legend', 'What should happen?'),
    choices.toSorted((a, b) => ORDER.indexOf(a.effect) - ORDER.indexOf(b.effect)).map(option));
}
