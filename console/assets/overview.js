import { call } from './api.js';
import { asOfNow, count, duration, plural, words } from './format.js';
import { failingChecks, passingChecks } from './health.js';
import { amountOf } from './money.js';
import { table } from './tables.js';
import { card, empty, h, heading, muted, problem, route, stateBadge, stateTone } from './ui.js';

const RANGES = [
  { name: '15m', label: '15 minutes', within: '15 minutes', bucket: '15 seconds' },
  { name: '1h', label: 'hour', within: '1 hour', bucket: '1 minute' },
  { name: '24h', label: '24 hours', within: '24 hours', bucket: '30 minutes' },
  { name: '7d', label: '7 days', within: '7 days', bucket: '3 hours', spansDays: true },
];

// The bar that was last read, which a refresh keeps.
let pointedAt = null;

const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);
const percent = (part, whole) => `${(100 * part) / whole}%`;

function tile(label, value, note, href, tone = 'plain') {
  return h(`a.card.tile.${tone}`, { href, id: `tile-${label.split(' ')[0]}` }, muted(label), h('strong', value), h('small', note));
}

// The least round, even number that is no less than the tallest bar, so that half of it is whole too.
function axisTop(tallest) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(tallest, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= tallest && top % 2 === 0);
}

function chart(buckets, range) {
  const top = axisTop(Math.max(...buckets.map(({ completed, cancelled }) => completed + cancelled)));
  const clock = (at) => new Date(at).toLocaleString(undefined,
    { weekday: range.spansDays ? 'short' : undefined, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
  const describe = ({ at, completed, cancelled }) => `${clock(at)}: ${count(completed)} completed, ${count(cancelled)} cancelled`;
  const legend = h('span.readout', { 'aria-live': 'polite' });
  const bars = buckets.map((bucket, index) => h('div.bar', { onpointerenter: () => point(index) },
    h('i.cancelled', { style: { height: percent(bucket.cancelled, top) } }),
    h('i.completed', { style: { height: percent(bucket.completed, top) } })));

  let pointed = buckets.length;
  function point(index) {
    bars[pointed]?.classList.remove('pointed');
    pointed = Math.min(Math.max(index, 0), buckets.length - 1);
    bars[pointed].classList.add('pointed');
    pointedAt = buckets[pointed].at;
    legend.textContent = describe(buckets[pointed]);
  }
  if (buckets.some(({ at }) => at === pointedAt)) point(buckets.findIndex(({ at }) => at === pointedAt));
  const onkeydown = ({ key }) => {
    if (key === 'ArrowLeft' || key === 'ArrowRight') point(pointed + (key === 'ArrowLeft' ? -1 : 1));
  };

  return h('div.chart',
    h('div.y-axis', [top, top / 2, 0].map((value) => h('span', count(value)))),
    h('div.bars', { id: 'chart', tabindex: 0, role: 'group', onkeydown,
      'aria-label': 'Finished sagas over time. The left and right arrows read each bar.' }, bars),
    h('div.x-axis', [0, 1, 2, 3, 4].map((quarter) => h('span', clock(buckets[Math.round((quarter * (buckets.length - 1)) / 4)].at)))),
    h('div.legend', h('span', h('i.completed'), 'Completed'), h('span', h('i.cancelled'), 'Cancelled'),
      h('span', `per ${range.bucket.replace(/^1 /, '')}`), legend));
}

function backlogTable(backlog) {
  if (!backlog.length) return empty('Nothing is waiting: every saga has finished.');
  return table('backlog', {
    State: (row) => h('a', { id: `backlog-${row.definition}-${row.state}`,
      href: route('/sagas', { status: row.status, definition: row.definition, state: row.state }) },
    stateBadge(row)),
    Definition: (row) => h('bdi', row.definition),
    Sagas: (row) => h(`div.meter.${stateTone(row)}`, h('b', count(row.sagas)),
      h('span', h('i', { style: { width: percent(row.sagas, backlog[0].sagas) } }))),
    Oldest: (row) => duration(row.oldest_seconds),
  }, backlog);
}

function riskCard(rows) {
  return rows.length > 0 && card('Money at risk', muted('Whole order amounts, before any refund'), table('risk', {
    Situation: (row) => h('a', { href: row.situation === 'in_review' ? route('/review') : route('/sagas', { status: 'in_doubt' }) },
      words(row.situation)),
    Amount: (row) => amountOf(row) || muted('no amount in the definition'),
    Orders: (row) => count(row.orders),
  }, rows));
}

export async function overviewPage(params, background) {
  const range = RANGES.find(({ name }) => name === params.range) ?? RANGES[1];
  const { backlog, health, cases, at_risk } = await call('overview', {}, background);
  // A long range can run out of time, which should not hide the rest.
  const buckets = await call('throughput', range, background).catch((error) => error);
  const counted = Array.isArray(buckets);
  const [completed, cancelled] = ['completed', 'cancelled'].map((key) => (counted ? sum(buckets, key) : 0));
  const finishedTile = (label, number, status) => tile(`${label} in the last ${range.label}`, counted ? count(number) : '–',
    number ? `${((100 * number) / (completed + cancelled)).toFixed(1)}% of those that finished` : '', route('/sagas', { status, within: range.within }));
  const oldest = Math.max(...backlog.map((row) => row.oldest_seconds));

  return [
    heading('Overview', `Refreshes by itself, ${asOfNow()}`),
    failingChecks(health),
    h('div.tiles',
      tile('Unfinished sagas', count(sum(backlog, 'sagas')), backlog.length ? `The longest wait is ${duration(oldest)}` : '',
        route('/sagas', { status: 'unfinished' })),
      tile('Open cases', count(cases.open), cases.open ? `${plural(cases.unowned, 'case')} without an owner` : '',
        route('/review'), cases.open ? 'bad' : 'plain'),
      finishedTile('Completed', completed, 'COMPLETED'),
      finishedTile('Cancelled', cancelled, 'CANCELLED')),
    h('div.columns',
      h('div.stack',
        riskCard(at_risk),
        card('Throughput',
          h('nav.segments', { 'aria-label': 'Time range' }, RANGES.map(({ name }) =>
            h('a', { id: `range-${name}`, href: route('/', { range: name }), 'aria-current': String(name === range.name) }, name))),
          counted ? chart(buckets, range) : problem(buckets.message)),
        card('Backlog by state', null, backlogTable(backlog))),
      passingChecks(health)),
  ];
}
