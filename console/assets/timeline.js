// A saga's history.
import { me } from './api.js';
import { moment, plural, words } from './format.js';
import { fetchEntries } from './history.js';
import { badge, h, muted, notify, stateBadge } from './ui.js';
import { eventInWords } from './words.js';

const PAGE = 100;
const UNFOLDED = ['error', 'patch'];

// How far back the latest saga's timeline was opened, which a refresh keeps.
let opened = {};

function datum({ version, kind, command, text, cut }) {
  if (kind === 'note') return h('blockquote', text);
  const id = `data-${version}-${kind}-${command}`;
  return h('details', { id, open: UNFOLDED.includes(kind) },
    h('summary', { id: `${id}-title` }, kind === 'payload' ? `payload of ${command}` : words(kind)), h('pre', { id: `${id}-text` }, text),
    cut && h('small', 'This is only the beginning. saga_data has all of it.'));
}

function item(change, before, writtenOff) {
  const isWriteOff = change.event === 'resolved_accept' && writtenOff.includes(change.command);
  const { tone, text } = isWriteOff ? { tone: 'bad', text: `${change.command} was written off by an operator` } : eventInWords(change);
  const details = [
    change.attempt && `${change.mode === 'lookup' ? 'lookup, ' : ''}attempt ${change.attempt}`,
    change.event === 'assigned' && `to ${change.owner ?? 'nobody'}`,
    change.event === 'migrated' && `${before ? `from version ${before.definition_version} ` : ''}to version ${change.definition_version}`,
    `by ${change.actor}`,
    change.worker && `on ${change.worker}`,
  ];
  const isErased = me.may_see_data && change.version === 1 && !change.data.some(({ kind }) => kind === 'input');
  return h(`li.${tone}`,
    h('span.version', { title: 'Version' }, change.version),
    h('div',
      h('div.event', h('b', text),
        change.disposition !== 'applied' && badge(words(change.disposition), 'warn'),
        change.state !== before?.state && stateBadge(change)),
      h('small', moment(change.occurred_at), details.filter(Boolean).map((detail) => [' · ', h('bdi', detail)])),
      h('div.data', isErased && muted('Its input was erased.'), change.data.map(datum))));
}

// `writtenOff` has the undos that an operator has dropped.
export async function timeline(saga, writtenOff) {
  const list = h('ol.timeline', { id: 'timeline', tabindex: -1 });
  const wanted = opened.id === saga.saga_id ? opened.from : saga.version;
  let changes = [];
  let from = saga.version + 1;

  const extend = () => fetchEntries(saga.saga_id, Math.max(from - PAGE, 1), from - 1).then((earlier) => {
    changes = [...earlier, ...changes];
    from = Math.max(from - PAGE, 1);
    opened = { id: saga.saga_id, from };
  });

  function render() {
    const onclick = ({ target }) => {
      target.disabled = true;
      extend().catch((error) => notify(error.message, 'bad')).then(render).then(() => list.focus({ preventScroll: true }));
    };
    list.replaceChildren(
      ...(from > 1 ? [h('li.earlier', h('button', { onclick }, `Show ${plural(Math.min(from - 1, PAGE), 'earlier change')}`))] : []),
      ...changes.map((change, index) => item(change, changes[index - 1], writtenOff)));
  }

  do await extend(); while (from > wanted);
  render();
  return list;
}
