// Usage: node stripe_client.mjs SANDBOX_URL
//
// Drives the sandbox with Stripe's own library, and prints what it saw as JSON.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';

const sandbox = new URL(process.argv[2]);
const secret = `whsec_${Buffer.from('twenty-four bytes of key').toString('base64')}`;

// The library has a fixed base path, so its requests get the sandbox's prefix here.
const stripe = new Stripe('sk_test_client', {
  host: sandbox.hostname,
  port: sandbox.port,
  protocol: 'http',
  telemetry: false,
  httpClient: Stripe.createFetchHttpClient((url, init) => fetch(url.replace('/v1/', '/stripe/v1/'), init)),
});

async function control(path, body) {
  const response = await fetch(new URL(path, sandbox), body && { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response.json();
}

function refusal(call) {
  return call.then(() => 'accepted', error => [error.type, error.statusCode, error.code ?? ''].join(' ').trim());
}

const seen = { events: [] };
const receiver = createServer(async (request, response) => {
  const body = await text(request);
  try {
    if (request.url === '/stripe') {
      seen.events.push(stripe.webhooks.constructEvent(body, request.headers['stripe-signature'], secret).type);
    } else {
      seen.standard = new Webhook(secret).verify(body, request.headers).outcome;
    }
  } catch (error) {
    seen.events.push(`refused: ${error.message}`);
  }
  response.end();
}).listen(0, '127.0.0.1');
await once(receiver, 'listening');
for (const provider of ['stripe', 'http']) {
  await control('/webhooks', { provider, secret, url: `http://127.0.0.1:${receiver.address().port}/${provider}` });
}

const intents = stripe.paymentIntents;
const order = { amount: 1999, currency: 'usd', capture_method: 'manual', allowed_payment_method_types: ['card'] };
const intent = await intents.create({ ...order, metadata: { saga_id: '주문 1&2' } });
seen.metadata = intent.metadata.saga_id;
seen.decline = await refusal(intents.confirm(intent.id, { payment_method: 'pm_card_chargeDeclined' }));
seen.secondCard = (await intents.confirm(intent.id, { payment_method: 'pm_card_visa' })).status;
seen.captured = (await intents.capture(intent.id, { amount_to_capture: 1500 })).amount_received;

// The library repeats a request whose reply is lost, under a key of its own making.
await control('/faults', { action: 'refund', fault: 'drop_reply' });
await stripe.refunds.create({ payment_intent: intent.id, amount: 500 });
seen.refunds = (await stripe.refunds.list({ payment_intent: intent.id })).data.map(refund => refund.amount);
seen.refunded = (await intents.retrieve(intent.id, { expand: ['latest_charge'] })).latest_charge.amount_refunded;
seen.refundOfTooMuch = await refusal(stripe.refunds.create({ payment_intent: intent.id, amount: 1001 }));
seen.cancelOfCaptured = await refusal(intents.cancel(intent.id));

await intents.create(order, { idempotencyKey: 'once' });
seen.keyReused = await refusal(intents.create({ ...order, amount: 2000 }, { idempotencyKey: 'once' }));
seen.unknownParameter = await refusal(intents.create({ ...order, payment_method_types: ['card'] }));
seen.smallAmount = await refusal(intents.create({ ...order, amount: 49 }));
seen.unknownIntent = await refusal(intents.retrieve('pi_none'));

await control('/faults', { saga_id: 'slow', fault: 'pending' });
await control('/payment', { saga_id: 'slow', command: 'pay', action: 'pay', effect_id: 'e', idempotency_key: 'k' });
await control('/settle', { saga_id: 'slow' });

while ((await control('/webhooks')).open > 0) await new Promise(resolve => setTimeout(resolve, 20));
receiver.closeAllConnections();
receiver.close();
seen.events.sort();
console.log(JSON.stringify(seen));
