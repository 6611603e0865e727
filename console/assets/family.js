// A saga's parents and children, as a tree, and its returns.
import { count, plural } from './format.js';
import { amountOf } from './money.js';
import { badge, card, h, muted, optional, route, sagaLink, stateBadge } from './ui.js';

const inOrder = new Intl.Collator('en', { numeric: true }).compare;

export function familyCard({ saga, family, returns }) {
  if (family.length < 2) return false;

  function branch(member) {
    const { saga_id } = member;
    const children = family.filter(({ parent_id }) => parent_id === saga_id).sort((a, b) => inOrder(a.saga_id, b.saga_id));
    return h('li',
      h('div.member', { 'aria-current': saga_id === saga.saga_id && 'true' },
        sagaLink(saga_id), stateBadge(member), member.open_cases > 0 && badge(plural(member.open_cases, 'open case'), 'bad'),
        amountOf(member) && h('b', amountOf(member)), muted(h('bdi', member.definition), member.reason && [' · ', optional(member.reason)])),
      member.children > 0 && h('ul', children.map(branch),
        member.children > children.length &&
          h('li', h('a', { href: route('/sagas', { parent: saga_id }) }, `List all ${count(member.children)} children`))));
  }
  const roots = family.filter(({ parent_id }) => !parent_id).sort((a, b) => returns.indexOf(a.saga_id) - returns.indexOf(b.saga_id));
  return card('Family', returns.length > 0 && muted('With the sagas labelled ', h('code', `order=${saga.saga_id}`)),
    h('ul.tree', { id: 'tree' }, roots.map(branch)));
}
