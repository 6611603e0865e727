// From what a person types to the sagas that they mean.
import { arrayOf, call } from './api.js';
import { route } from './ui.js';

// Mail and chat bring wide digits, other dashes and invisible characters along.
const plain = (text) => text.normalize('NFKC').replace(/\p{Cf}/gu, '').replace(/\p{Pd}/gu, '-').replace(/\s+/g, ' ');

// {exact, whole, beginnings}: the id as typed, the ids and references that it may stand for, and how other ids begin.
export async function findIds(typed) {
  const found = await call('find', { text: typed });
  return found.beginnings.length || plain(typed) === typed || !plain(typed) ? found : call('find', { text: plain(typed) });
}

function spellings(value) {
  const lower = value.toLowerCase();
  const capitalized = (pattern) => lower.replace(pattern, (letter) => letter.toUpperCase());
  return [value, lower, value.toUpperCase(), capitalized(/^./u), capitalized(/(?<=^|[\s-])./gu)];
}

// The labels that "seoul" or "shop=seoul" may mean, as the list's filter takes them.
export function labelsMeant(typed, names) {
  const [, name, value] = /^([^=:]*)[=:](.*)$/s.exec(typed) ?? [];
  const named = names.filter((known) => known.toLowerCase() === name?.trim().toLowerCase());
  const text = named.length ? value : typed;
  const values = new Set([text, ...spellings(text.trim()), ...spellings(plain(text).trim())]);
  return arrayOf((named.length ? named : names).flatMap((known) => [...values].map((one) => JSON.stringify({ [known]: one }))));
}

export const findLabelled = (typed, names) =>
  (names.length ? call('sagas', { labels: labelsMeant(typed, names) }) : { rows: [], ahead: 0 });

// To a saga if only one can be meant, and otherwise to a list.
export async function routeTo(typed) {
  const { exact, whole, beginnings } = await findIds(typed);
  if (exact !== null) return route('/saga', { id: exact });

  const { rows } = await findLabelled(typed, (await call('definitions')).labels);
  const meant = new Set([...whole, ...rows.map(({ saga_id }) => saga_id)]);
  if (meant.size === 1 && (whole.length || !beginnings.length)) return route('/saga', { id: [...meant][0] });
  return route('/sagas', rows.length && !whole.length && !beginnings.length ? { label: typed.trim() } : { prefix: typed });
}
