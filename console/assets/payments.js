// What the customer has paid at Stripe and Toss, whose actions have a known meaning. Other steps are never added up.
// A sum is given only if every part of it is known.
import { latest, wasRefused } from './history.js';
import { inWords, isStripeRefund, moneyIn } from './money.js';
import { isUndo } from './words.js';

const PROVIDERS = [
  { name: 'Stripe', key: 'payment_intent', actions: ['authorize', 'capture', 'refund_part'] },
  { name: 'Toss', key: 'payment_key', actions: ['confirm', 'refund_part'] },
];
const UNSETTLED = ['under_way', 'pending', 'in_doubt', 'undoing', 'undo_in_doubt'];
const MOST_REVERSALS = 100; // that summary.sql gives of one step

// [{provider, lines}], one for each payment that these lines of a summary have tried to make.
export function paymentsIn(lines) {
  return PROVIDERS.flatMap(({ name, key, actions }) => {
    const own = lines.filter(({ action, payload }) => payload?.[key] && actions.includes(action));
    const ids = new Set(own.filter(({ action }) => action !== 'refund_part').map(({ payload }) => payload[key]));
    return [...ids].map((id) => ({ provider: name, lines: own.filter(({ payload }) => payload[key] === id) }));
  });
}

// A connector succeeds only with the amount that it was given.
const moneyOf = ({ payload }) => moneyIn(payload);
const hasSucceeded = (line) => line.succeeded || latest(line, false, 'succeeded');
const hasTakenEffect = (line) => line.succeeded || ['undone', 'taken_back'].includes(line.effect) || latest(line, false, 'reversed');
const isContradicted = ({ effect, entries }) => effect === 'disputed'
  || entries.some(({ event, disposition }) => event === 'twice' || (event === 'succeeded' && disposition === 'conflict'));

// The amounts that were refunded outside the sagas, or null if the reports do not tell. Stripe reports each refund.
// Toss reports what is left, which may or may not be after a return.
function outsideRefunds(reports, charged, hasReturns) {
  if (reports.length >= MOST_REVERSALS) return null;
  if (reports.every(isStripeRefund)) return [...new Map(reports.map((said) => [said.id, moneyIn(said)])).values()];
  if (hasReturns || !reports.every(({ status, balance }) => /CANCELED$/.test(status) && /^\d+$/.test(balance))) return null;
  const left = reports.map(({ balance }) => moneyIn({ amount: balance }, charged.currency).units).reduce((a, b) => (a < b ? a : b));
  return [{ ...charged, units: charged.units - left }];
}

// {currency, charged, refunded, reserved} in minor units, or {unknown} with the reason.
function balanceOf({ lines }) {
  if (lines.some(({ effect }) => UNSETTLED.includes(effect))) return { unknown: 'A payment or a refund has no final answer yet.' };
  const untold = { unknown: 'The reports do not tell how much is left, so look it up there.' };
  if (lines.some(isContradicted)) return untold;

  const done = lines.filter(hasTakenEffect);
  const [returns, payments] = [true, false].map((isReturn) => done.filter(({ action }) => (action === 'refund_part') === isReturn));
  const charge = payments.findLast(({ action, result }) => action !== 'authorize' || result?.status === 'succeeded');
  const reports = lines.flatMap(({ entries }) => entries).filter(({ event, command }) => event === 'reversed' && !isUndo(command))
    .map(({ said }) => said ?? {});
  const isUndone = payments.some(({ effect }) => effect === 'undone');
  const paid = moneyOf(charge ?? payments[0] ?? lines[0]);
  if (typeof paid?.units !== 'bigint' || returns.some(({ effect }) => effect === 'taken_back')) return untold;

  const nothing = { currency: paid.currency, charged: 0n, refunded: 0n, reserved: 0n };
  if (!charge) {
    // An undo that is given up, of a payment that never answered, leaves the question open.
    if (!payments.length) return lines.every((line) => ['none', 'gone_without'].includes(line.effect) || wasRefused(line)) ? nothing : untold;
    if (isUndone || reports.at(-1)?.status === 'canceled') return nothing;
    return reports.length || returns.length || payments[0].result?.status !== 'requires_capture' ? untold : { ...nothing, reserved: paid.units };
  }
  if (isUndone && hasSucceeded(charge)) return { ...nothing, charged: paid.units, refunded: paid.units };

  const outside = hasSucceeded(charge) ? outsideRefunds(reports, paid, returns.length > 0) : null;
  const refunds = outside && [...outside, ...returns.map(moneyOf)];
  if (!refunds?.every((refund) => typeof refund?.units === 'bigint' && refund.currency === paid.currency)) return untold;
  const refunded = refunds.reduce((sum, { units }) => sum + units, 0n);
  return refunded > paid.units ? untold : { ...nothing, charged: paid.units, refunded };
}

// {net, how}, in words.
export function balanceInWords(payment) {
  const { unknown, currency, charged, refunded, reserved } = balanceOf(payment);
  if (unknown) return { net: 'Not known', how: unknown };
  const money = (units) => inWords({ units, currency });
  const isByHand = payment.lines.some(({ entries }) => entries.some(({ event }) => event === 'resolved_succeeded'));
  const undos = payment.lines.map((line) => latest(line, true, 'succeeded', 'resolved_succeeded')).filter(Boolean);
  let how = undos.every(({ said }) => said?.status === 'canceled') ? 'Nothing was charged.' : 'Whatever was charged has been refunded.';
  if (charged) how = `${money(charged)} was charged, and ${refunded ? money(refunded) : 'nothing'} was refunded.`;
  if (reserved) how = `${money(reserved)} is authorized, which only reserves it. The saga has not captured or released it.`;
  return { net: money(charged - refunded), how: isByHand ? `${how} This rests on an operator's decision.` : how };
}
