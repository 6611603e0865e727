// What a web shop's checkout routes call. Each function returns what the page should do next.
import type {Pool} from 'pg';

export interface Order {
  id: string; // chosen before the form is sent, so that a double click is one order
  items: {sku: string; quantity: number}[];
  amount: number; // in minor units, from your own prices
  currency: string;
  card: string; // the provider's token, never a card number
}

export type Reply =
  | {next: 'redirect'; url: string}
  | {next: 'another_card'; code: string | undefined; version: number}
  | {next: 'thank_you' | 'ask_again' | 'sorry'; message: string; reference: string};

// The part of saga_explain's answer that this page uses.
interface Explanation {
  phase: 'processing' | 'checking' | 'action_required' | 'confirmed' | 'undoing' | 'undone' | 'undo_failed';
  done: string[];
  details: {payment?: {redirect_url?: string; code?: string}};
  version: number;
  message: string;
  reference: string;
}

function replyTo({phase, done, details, version, message, reference}: Explanation): Reply {
  switch (phase) {
    case 'action_required':
      if (details.payment?.redirect_url) return {next: 'redirect', url: details.payment.redirect_url};
      return {next: 'another_card', code: details.payment?.code, version};
    case 'confirmed':
      return {next: 'thank_you', message, reference};
    case 'processing':
      return {next: done.includes('payment') ? 'thank_you' : 'ask_again', message, reference};
    case 'checking':
      return {next: 'ask_again', message, reference};
    case 'undoing':
    case 'undone':
    case 'undo_failed':
      return {next: 'sorry', message, reference};
  }
}

// Also serves a page that asks again. The buyer need not wait for the warehouse, so PAID ends the wait too.
export async function awaitOrder(pool: Pool, id: string, maxWait = '5 seconds'): Promise<Reply> {
  const {rows: [row]} = await pool.query<{answer: Explanation}>(
    'SELECT saga_await($1, $2, $3) AS answer', [id, maxWait, ['PAID']]);
  if (!row) throw new Error('saga_await returned no row');
  return replyTo(row.answer);
}

export async function placeOrder(pool: Pool, order: Order, maxWait?: string): Promise<Reply> {
  const {id, ...input} = order;
  const client = await pool.connect();
  const ignore = () => undefined; // a lost connection also fails the query, and unheard it would end the process
  let committed = false;
  client.on('error', ignore);
  try {
    await client.query('BEGIN');
    await client.query('INSERT INTO orders (id, amount, currency) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING',
      [id, order.amount, order.currency]);
    await client.query('SELECT saga_start($1, $2, $3)', ['checkout', id, JSON.stringify(input)]);
    await client.query('COMMIT');
    committed = true;
  } finally {
    client.release(!committed); // closing the connection rolls back
    if (committed) client.off('error', ignore);
  }
  // Only now can a worker see the saga.
  return awaitOrder(pool, id, maxWait);
}

// The version is that of the reply which asked for the card, so a form from an old page changes nothing.
// Whatever comes of the amendment, the saga's present standing is the answer.
export async function tryAnotherCard(pool: Pool, id: string, card: string, version: number, maxWait?: string): Promise<Reply> {
  await pool.query('SELECT saga_amend($1, $2, expected_version => $3)', [id, JSON.stringify({card}), version]);
  return awaitOrder(pool, id, maxWait);
}
