// Needs an empty database, named by the PG* variables, and a superuser.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {readFile} from 'node:fs/promises';
import {test} from 'node:test';
import {setTimeout as sleep} from 'node:timers/promises';
import pg from 'pg';
import {awaitOrder, placeOrder, tryAnotherCard, type Order} from './checkout.js';
import {runWorker, type Job, type Options} from './worker.js';

const patience = '1 minute';
const admin = new pg.Pool({allowExitOnIdle: true});
await admin.query('CREATE EXTENSION saga_ext');
await admin.query(await readFile('shop.sql', 'utf8'));
await admin.query(`SELECT saga_restock('MUG', 100);
  CREATE ROLE shop; SELECT saga_grant('shop', 'app'); GRANT SELECT, INSERT ON orders TO shop;
  CREATE ROLE runner; SELECT saga_grant('runner', 'worker')`);
const shop = new pg.Pool({options: '-c role=shop', allowExitOnIdle: true});
const runner = new pg.Pool({options: '-c role=runner', allowExitOnIdle: true});

async function value(query: string, ...values: unknown[]): Promise<unknown> {
  return (await admin.query<unknown[]>({text: query, values, rowMode: 'array'})).rows[0]?.[0];
}

function order(id: string, card: string, quantity = 1): Order {
  return {id, card, items: [{sku: 'MUG', quantity}], amount: 1200, currency: 'USD'};
}

function startWorker(options: Omit<Options, 'stop'>): () => Promise<void> {
  const stop = new AbortController();
  const running = runWorker(runner, {...options, stop: stop.signal});
  return () => { stop.abort(); return running; };
}

// The provider, and the cards that it charged for each order.
const ledger: string[] = [];
const charges = (id: string) => ledger.filter(entry => entry.startsWith(`${id} `));
const pay: Job = ({saga_id, undo, payload}) => {
  const {card} = payload as {card: string};
  if (undo) return Promise.resolve({outcome: 'absent'});
  if (card.startsWith('declined')) return Promise.resolve({outcome: 'rejected', result: {code: card, risk: 93}});
  if (card === '3ds') return Promise.resolve({outcome: 'pending', result: {redirect_url: 'https://bank.example/3ds'}});
  ledger.push(`${saga_id} ${card}`);
  return Promise.resolve({outcome: 'succeeded'});
};

await test('with no worker, the page is told to ask again', async () => {
  assert.equal((await placeOrder(shop, order('slow', 'visa'), '10 ms')).next, 'ask_again');
});

const stopPayments = startWorker({queue: 'payments', job: pay});

await test('and then has its answer', async () => {
  assert.equal((await awaitOrder(shop, 'slow', patience)).next, 'thank_you');
});

await test('a double click is one order and one charge', async () => {
  const replies = await Promise.all([1, 2].map(() => placeOrder(shop, order('twice', 'visa'), patience)));
  assert.deepEqual(replies.map(reply => reply.next), ['thank_you', 'thank_you']);
  assert.deepEqual(charges('twice'), ['twice visa']);
});

await test('an order that cannot start leaves no row', async () => {
  await assert.rejects(placeOrder(shop, order('bad', 'visa', -1)), {code: 'SG006'});
  assert.equal(await value('SELECT count(*)::int FROM orders WHERE id = $1', 'bad'), 0);
});

await test('too little stock charges nothing', async () => {
  assert.equal((await placeOrder(shop, order('greedy', 'visa', 1000), patience)).next, 'sorry');
  assert.deepEqual(charges('greedy'), []);
});

await test('3-D Secure gives a redirect', async () => {
  assert.deepEqual(await placeOrder(shop, order('secure', '3ds'), patience), {next: 'redirect', url: 'https://bank.example/3ds'});
  await value(`SELECT saga_advance('secure', 'payment', 'succeeded')`);
  assert.equal((await awaitOrder(shop, 'secure', patience)).next, 'thank_you');
});

await test('a declined card is followed by another', async () => {
  const first = await placeOrder(shop, order('cards', 'declined-1'), patience);
  assert(first.next === 'another_card');
  assert.equal(first.code, 'declined-1');

  const second = await tryAnotherCard(shop, 'cards', 'declined-2', first.version, patience);
  assert(second.next === 'another_card');
  assert.equal(second.code, 'declined-2');
  assert.deepEqual(await tryAnotherCard(shop, 'cards', 'from-an-old-page', first.version, patience), second);

  assert.equal((await tryAnotherCard(shop, 'cards', 'visa', second.version, patience)).next, 'thank_you');
  assert.deepEqual(charges('cards'), ['cards visa']);
});

await stopPayments();

// Each of these has a saga and a queue of its own.
async function startJob(name: string, timeout: string): Promise<void> {
  const steps = [{name: 'job', queue: name, pivot: true, timeout, retry: {delay: '1 hour'}}];
  await value('SELECT saga_define($1, $2)', name, JSON.stringify({steps}));
  await value('SELECT saga_start($1, $1)', name);
}

await test('a heartbeat keeps the lease of a long job', async () => {
  await startJob('long', '15 seconds');
  const stop = startWorker({queue: 'long', leaseMs: 60_000, job: async (_, signal) => {
    const isExtended = () => value(`SELECT due_at > claimed_at + '1 minute' FROM saga_outbox WHERE saga_id = 'long'`);
    while (!await isExtended()) await sleep(50, null, {signal});
    // To a sweep 30 seconds from now, the first lease is long over.
    await admin.query(`BEGIN; SET LOCAL saga.time_shift = '30 seconds'; SELECT saga_sweep(); COMMIT`);
    return {outcome: 'succeeded'};
  }});
  assert.equal(await value(`SELECT saga_await('long', $1) ->> 'phase'`, patience), 'confirmed');
  await stop();
  assert.deepEqual(await value(`SELECT array_agg(event ORDER BY version) FROM saga_history WHERE saga_id = 'long'`),
    ['started', 'succeeded']);
});

// Runs a job that ends only by its signal, and returns why it was aborted.
async function abortedJob(options: Omit<Options, 'stop' | 'job'>, begin: () => Promise<unknown>, end?: () => Promise<unknown>): Promise<string> {
  let stop = () => Promise.resolve();
  const reason = await new Promise(resolve => {
    stop = startWorker({...options, job: async (_, signal) => {
      await Promise.all([once(signal, 'abort'), begin()]);
      resolve(signal.reason);
      return {outcome: 'unknown'};
    }});
  });
  await end?.();
  await stop();
  return String(reason);
}

await test('a job stops when saga_extend gives NULL', {timeout: 60_000}, async () => {
  await startJob('lost', '1 hour');
  assert.match(await abortedJob({queue: 'lost', leaseMs: 300}, () => value(`SELECT saga_advance('lost', 'job', 'rejected')`)),
    /lease on job of lost is over/);
});

await test('and when its lease runs out while a heartbeat hangs', {timeout: 60_000}, async () => {
  const blocker = await admin.connect();
  await startJob('cut', '1 second');
  assert.match(await abortedJob({queue: 'cut', leaseMs: 1000},
    () => blocker.query(`BEGIN; SELECT saga_assign('cut', 'somebody')`), () => blocker.query('ROLLBACK')),
  /lease on job of cut is over/);
  blocker.release();
});
