// Usage: node sign.mjs stripe|standard SECRET SECONDS_AGO FILE
//
// Prints, as JSON, the headers with which the official library would send that file as a webhook.
import { readFileSync } from 'node:fs';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';

const [scheme, secret, secondsAgo, file] = process.argv.slice(2);
const payload = readFileSync(file, 'utf8');
const timestamp = Math.floor(Date.now() / 1000) - Number(secondsAgo);
const id = `msg_${process.pid}`;

const headers = {
  stripe: () => ({ 'Stripe-Signature': Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp }) }),
  standard: () => ({
    'webhook-id': id,
    'webhook-timestamp': String(timestamp),
    'webhook-signature': new Webhook(secret).sign(id, new Date(timestamp * 1000), payload),
  }),
};
console.log(JSON.stringify(headers[scheme]()));
