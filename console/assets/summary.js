// What a saga and its descendants have left in the world, in words. saga_summary decides each step's effect.
import { me } from './api.js';
import { moment, words } from './format.js';
import { FAILURES, latest, wasRefused } from './history.js';
import { amountOf, inWords, isStripeRefund, moneyIn } from './money.js';
import { balanceInWords, paymentsIn } from './payments.js';
import { card, h, muted, sagaLink } from './ui.js';
import { isUndo, undoName } from './words.js';

const GROUPS = [
  { title: 'In doubt', tone: 'warn', effects: ['in_doubt', 'disputed', 'undo_in_doubt'] },
  { title: 'Not given back', tone: 'bad', effects: ['undo_failed', 'written_off'] },
  { title: 'Never done', tone: 'bad', effects: ['gone_without'] },
  { title: 'Changed at the provider', tone: 'warn', effects: ['taken_back'] },
  { title: 'Not yet given back', tone: 'warn', effects: ['undoing', 'undo_waits'] },
  { title: 'Under way', tone: 'busy', effects: ['under_way', 'pending'] },
  { title: 'Stands', tone: 'good', effects: ['stands'] },
  { title: 'Given back', tone: 'back', effects: ['undone'] },
  { title: 'Nothing stands', tone: 'plain', effects: ['none', 'lost'] },
];

// A return's refund is a step, and no undo, but it gives money back.
const AS_REFUND = { stands: 'undone', none: 'undo_failed', gone_without: 'written_off', under_way: 'undoing', pending: 'undoing' };
const groupedAs = ({ action, effect }) => (action === 'refund_part' && AS_REFUND[effect]) || effect;

const undoOf = (line) => (line.kind === 'hold' ? 'release' : undoName(line.undo));
const isAuthorization = (line) => line.result?.status === 'requires_capture';

function ifItHappened(line) {
  if (isAuthorization(line)) return ' The step itself only reserved the money, so only what a capture took is owed.';
  if (wasRefused(line)) return ' The step itself was refused, so its undo only closes it at the provider.';
  return line.succeeded ? '' : ' It is not known whether the step itself took effect.';
}

function stands(line) {
  if (line.kind === 'hold') return 'The stock was set aside for this order.';
  if (line.action === 'refund_part') return 'This was refunded to the customer.';
  if (isAuthorization(line)) return 'Authorized. That only reserves the money: a capture takes it.';
  return 'It took effect.';
}

function undone(line) {
  const last = latest(line, true, 'succeeded', 'resolved_succeeded');
  if (last?.event === 'resolved_succeeded') return `An operator says that the ${undoOf(line)} was made.`;
  if (last?.said?.status === 'canceled') return 'The authorization was released, so the money was never taken.';
  if (isAuthorization(line)) return 'This was only authorized. What was captured of it has been refunded.';
  return `The ${undoOf(line)} went through${latest(line, false, 'reversed') ? ', for what was left' : ''}.`;
}

function nothing(line) {
  if (wasRefused(line) && line.kind !== 'hold') return 'It was refused.';
  if (latest(line, true, 'succeeded')) return `It was never known to take effect. The ${undoOf(line)} was sent to be safe, so whatever was taken is back.`;
  if (latest(line, true, 'resolved_succeeded')) return `It was never known to take effect. An operator says that the ${undoOf(line)} was made.`;
  if (latest(line, true, 'absent')) return `The ${undoOf(line)} found nothing to give back.`;
  if (line.kind === 'hold') return 'No stock was set aside.';
  return 'It did not take effect.';
}

const SENTENCES = {
  stands,
  undone,
  none: nothing,
  lost: () => 'The hold expired, and the stock is no longer set aside.',
  under_way: () => 'It has no answer yet.',
  pending: () => 'The provider has it, and has not finished.',
  in_doubt: () => 'Nobody knows whether it took effect. Only the provider can tell.',
  disputed: () => 'A report contradicts the record, so compare with the provider.',
  taken_back: () => 'The provider took back all or a part of it, or shows another amount.',
  gone_without: () => 'It never took effect, and the saga went on without it. No money moved for this step.',
  undo_waits: (line) => `The ${undoOf(line)} has not been sent: it waits for the later steps.`,
  undoing: (line) => `The ${undoOf(line)} is under way, and is not confirmed.${ifItHappened(line)}`,
  undo_in_doubt: (line) => `Nobody knows whether the ${undoOf(line)} went through. Only the provider can tell.`,
  undo_failed: (line) => `The ${undoOf(line)} failed, and waits for a person.${ifItHappened(line)}`,
  written_off: (line) => `The ${undoOf(line)} was written off: it was never confirmed, and will not be sent again.${ifItHappened(line)}`,
};

function saidIn({ said }) {
  const parts = ['error', 'message', 'reason', 'code', 'decline_code', 'failure_reason'].map((key) => said?.[key]).filter(Boolean);
  return parts.length > 0 && [': ', h('q', [...new Set(parts)].join('; '))];
}

// Stripe reports each refund, and Toss what is left.
function reversal(entry, currency) {
  const { said } = entry;
  const amount = amountOf(said, currency);
  if (said?.balance && /CANCELED$/.test(said.status)) return `The provider reported a refund, with ${inWords(moneyIn(said, currency, 'balance'))} left`;
  if (amount && isStripeRefund(said)) return `The provider reported a refund of ${amount}`;
  return `The provider reported a reversal${amount && `, and named ${amount}`}`;
}

// The entries that say why: what the provider took back or refused, the latest failure, and what operators decided.
function reasons(line, currency) {
  const isSettled = ['stands', 'undone'].includes(line.effect);
  const lastFailure = !isSettled && line.entries.findLast(({ event }) => FAILURES.includes(event));
  const describe = (entry) => {
    const what = isUndo(entry.command) ? `The ${undoOf(line)}` : 'A try';
    if (entry.event.startsWith('resolved_')) return [h('bdi', entry.actor), ` chose ${entry.event.slice(9)}`, entry.note && [': ', h('q', entry.note)]];
    if (entry.event === 'twice') return ['The provider showed it twice, and an undo gives back only one', entry.note && [': ', h('q', entry.note)]];
    if (entry.event === 'reversed') return [isUndo(entry.command) ? `${what} was taken back` : reversal(entry, currency), saidIn(entry)];
    if (entry.event === 'rejected') return [`${what} was refused`, saidIn(entry)];
    if (entry.event === 'succeeded' && entry.disposition === 'conflict') return 'Another try was reported to have succeeded, so it may stand twice';
    if (entry !== lastFailure) return false;
    return [`${what} ${{ unknown: 'got no clear answer', absent: 'was not found at the provider', retry: 'met a passing failure' }[entry.event] ?? 'failed'}`, saidIn(entry)];
  };
  return line.entries.map((entry) => [entry, describe(entry)]).filter(([, text]) => text)
    .map(([entry, text]) => h('small', moment(entry.occurred_at), ' · ', text));
}

function lineItem(line, saga, currency) {
  const asked = moneyIn(line.payload, currency);
  const money = (line.succeeded && moneyIn(line.result, asked?.currency ?? currency)) || asked;
  return h('li', { 'data-effect': line.effect },
    h('p', line.saga_id !== saga.saga_id && [sagaLink(line.saga_id), ' '], h('b', words(line.step)),
      money && [' ', h('b.amount', inWords(money))], '. ', SENTENCES[line.effect](line)),
    reasons(line, money?.currency ?? currency));
}

// The provider reports to the authorization, though it takes back the money of the capture.
function withCapturesTakenBack(lines) {
  const captures = paymentsIn(lines).filter((payment) => payment.lines.some(({ action, effect }) => action === 'authorize' && effect === 'taken_back'))
    .flatMap((payment) => payment.lines).filter(({ action, effect }) => action === 'capture' && effect === 'stands');
  return lines.map((line) => (captures.includes(line) ? { ...line, effect: 'taken_back' } : line));
}

function paidGroup(payment, remark) {
  const { net, how } = balanceInWords(payment);
  return h('div.group.paid.plain', h('h3', `Paid at ${payment.provider}`), h('p', h('b.amount', net), '. ', how, remark));
}

export function summaryCard({ saga, input, summary, family, summarized, returns, has_unlinked_returns }) {
  const currencyOf = (id) => family.find(({ saga_id }) => saga_id === id).currency ?? saga.currency ?? input?.currency;
  const amount = amountOf(saga, input?.currency) || amountOf(input, saga.currency);
  // Making a payment intent or a shipment moves no money, though it has an amount.
  const lines = withCapturesTakenBack(summary).filter((line) => !(line.is_harmless && line.effect === 'stands' && line.action === 'create'));
  const isWhole = family.filter(({ saga_id }) => summarized.includes(saga_id)).reduce((sum, { children }) => sum + children, 1 + returns.length)
    === summarized.length;
  const isErased = me.may_see_data && !input;

  const unlinked = has_unlinked_returns && saga.status === 'COMPLETED' && ` A return without the label order=${saga.saga_id} is not counted.`;
  // A child's payment may go on in its parent.
  const paid = isWhole && !saga.parent_id ? paymentsIn(lines).map((payment) => paidGroup(payment, unlinked)) : [];
  const groups = GROUPS.map(({ title, tone, effects }) => {
    const members = lines.filter((line) => effects.includes(groupedAs(line)));
    return members.length > 0 && h(`div.group.${tone}`, h('h3', title), h('ul', members.map((line) => lineItem(line, saga, currencyOf(line.saga_id)))));
  }).filter(Boolean);
  const remarks = [
    !groups.length && 'No step has had an effect.',
    lines.filter(({ payload }) => payload?.amount).length > 1 && 'Steps can be about the same money, so do not add their amounts.',
    isErased && 'Its customer data was erased, so the amounts of its steps, the errors and the notes are gone.',
    !me.may_see_data && 'Your role does not see the amounts of steps, errors or notes.',
    !paid.length && amount && unlinked,
    saga.parent_id && 'This is a part of an order, whose payment may be in its parent.',
    !isWhole && 'This family is too large to sum up whole. Open the other children for theirs.',
  ].filter(Boolean);

  return card('Summary', amount && h('span', muted('Amount '), h('b', { id: 'amount' }, amount)),
    h('div.summary', paid, groups, remarks.length > 0 && h('p.hint', remarks.join(' '))));
}
