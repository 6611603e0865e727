// The health checks, with links where the engine's advice speaks of SQL.
import { badge, card, h, route } from './ui.js';

const quoted = (detail, pattern) => [...detail.matchAll(pattern)].map(([, name]) => name);
const queueLinks = (detail) => quoted(detail, /[Qq]ueue "(.*?)"(?=[: ])/g).map((queue) => [`Sagas that wait for ${queue}`, route('/sagas', { queue })]);
const firstSaga = (detail) => quoted(detail, /The first is (?:of )?"(.*?)"\.(?= |$)/g).map((id) => [`Open ${id}`, route('/saga', { id })]);
const unfinished = () => [['See the unfinished sagas', route('/sagas', { status: 'unfinished' })]];

// `instead` is the advice that the links replace.
const ADVICE = {
  cases: { instead: /Find them in saga_cases.*/, links: () => [['Review the cases without an owner', route('/review', { whose: 'unowned' })]] },
  orphans: { instead: /Find them in saga_orphans.*/, links: () => [['See the orphans', route('/orphans')]] },
  overdue: { instead: /saga_overdue lists them\./, links: () => [['See the overdue sagas', route('/sagas', { status: 'overdue' })]] },
  active: { links: () => [['See the orphans', route('/orphans')], ...unfinished()] },
  roles: { links: () => [['Review the errors', route('/review', { kind: 'error' })]] },
  queues: { links: queueLinks },
  paused: { links: queueLinks },
  overload: { links: queueLinks },
  erased: { links: firstSaga },
  clock: { links: firstSaga },
  attached: { links: firstSaga },
  sweep: { links: unfinished },
  timers: { links: unfinished },
};

function line({ check_name, ok, detail }) {
  const { instead, links } = (!ok && ADVICE[check_name]) || {};
  return h(`li.${ok ? 'good' : 'bad'}`,
    h('span.mark', { role: 'img', 'aria-label': ok ? 'passing' : 'failing' }, ok ? '✓' : '!'),
    h('b', check_name),
    h('p', instead ? detail.replace(instead, '') : detail,
      links?.(detail).map(([label, href], index) => [' ', h('a', { id: `advice-${check_name}-${index}`, href }, label)])));
}

export function failingChecks(health) {
  const failing = health.filter(({ ok }) => !ok);
  return failing.length > 0 && card('Needs attention', badge(`${failing.length} failing`, 'bad'), h('ul.health', failing.map(line)));
}

export function passingChecks(health) {
  const passing = health.filter(({ ok }) => ok);
  return card('Health', badge(`${passing.length} of ${health.length} passing`, passing.length === health.length ? 'good' : 'plain'),
    h('ul.health', passing.map(line)));
}
