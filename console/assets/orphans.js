// Effects that stand at a provider, and that no saga has.
import { NoAnswer, call, may, me } from './api.js';
import { ask } from './dialog.js';
import { asOfNow, moment } from './format.js';
import { fetchPage, filterBar, pager, table, textFilter } from './tables.js';
import { callout, card, empty, field, h, heading, muted, optional, refreshButton } from './ui.js';

const effect = (row) => h('span.id.effect', row.effect_id);

async function dismiss(effect_id, note) {
  const recorded = { isRecorded: true, message: `Recorded. ${effect_id} is dismissed.` };
  let answer;
  try {
    answer = await call('dismiss', { effect_id, note });
  } catch (error) {
    if (!(error instanceof NoAnswer)) return { message: error.message };
  }
  if (answer?.dismissed) return recorded;

  const earlier = (await call('dismissals', { text: effect_id }).catch(() => [])).find((row) => row.effect_id === effect_id);
  if (earlier?.dismissed_by === me.role && earlier.note === note) return recorded;
  if (!answer) return { message: 'The reply was lost, so this may or may not have been recorded. It is safe to send it again.' };
  return {
    isOvertaken: true,
    message: `Nothing was changed: ${earlier ? `${earlier.dismissed_by} has already dismissed it.` : 'it no longer stands at the provider.'}`,
    detail: earlier && h('blockquote', earlier.note),
  };
}

function dismissButton({ effect_id }) {
  const onclick = () => ask({
    subject: effect_id,
    title: 'Dismiss',
    explanation: 'Takes it off this list for good, with every reference that it has now. Nothing is refunded: the payment stands.',
    style: 'danger',
    noteHint: 'Kept for good, so put no customer data in it.',
    send: ({ note }) => dismiss(effect_id, note),
  });
  return h('button', { 'data-action': 'dismiss', 'aria-label': `Dismiss ${effect_id}`, onclick }, 'Dismiss');
}

export async function orphansPage(params) {
  const page = await fetchPage('/orphans', params, (given) => call('orphans', given));
  const dismissals = me.may_dismiss ? await call('dismissals', { text: params.text }) : [];
  return [
    heading('Orphans', `Payments and other effects that stand at a provider, and that no saga has, ${asOfNow()}`, refreshButton()),
    page.rows.length > 0 && callout('warn', 'A customer may have paid for an order that this database has lost',
      'Look the reference up at the provider, and ask the carrier whether the order has shipped. If it has not, refund it at the provider: '
      + 'it leaves this list at the next reconciliation. If it has, dismiss it.'),
    h('section.card',
      filterBar('/orphans', field('Effect id or reference', textFilter('text', params))),
      page.rows.length ? [table('orphans', {
        'Effect id': effect,
        Reference: (row) => optional(row.reference),
        Queue: (row) => h('bdi', row.queue),
        Found: (row) => moment(row.found_at),
        'Last seen': (row) => moment(row.as_of),
        ...(may('dismiss') && { Actions: dismissButton }),
      }, page.rows), pager('/orphans', params, page)] : empty(params.text ? 'No orphan matches.' : 'There is no orphan.')),
    dismissals.length > 0 && card('Dismissed', muted('The latest 50'), table('dismissals', {
      'Effect id': effect,
      Reference: (row) => optional(row.reference),
      By: (row) => [h('bdi', row.dismissed_by), h('small', moment(row.dismissed_at))],
      Note: (row) => h('bdi', row.note),
    }, dismissals)),
  ];
}
