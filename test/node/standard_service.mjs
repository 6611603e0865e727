// Usage: node standard_service.mjs SECRET
//
// A service that checks each command's signature with the official library, and answers "pending".
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';

const webhook = new Webhook(process.argv[2]);

const server = createServer(async (request, response) => {
  const body = await text(request);
  let reply;
  try {
    reply = { outcome: 'pending', result: { verified: webhook.verify(body, request.headers).payload } };
  } catch (error) {
    reply = { outcome: 'rejected', result: { error: error.message } };
  }
  response.setHeader('Content-Type', 'application/json');
  response.end(JSON.stringify(reply));
}).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));

setTimeout(() => process.exit(), 600_000);
