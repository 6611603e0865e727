// A plain REST service behind @node-idempotency/core, on loopback. It loses the first reply under each key.
// GET /ledger lists what it did and what it refused. It ends by itself after ten minutes.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Idempotency } from '@node-idempotency/core';
import { MemoryStorageAdapter } from '@node-idempotency/storage-adapter-memory';

const idempotency = new Idempotency(new MemoryStorageAdapter(), { enforceIdempotency: true });
const ledger = [];

async function serve(request, response) {
    if (request.method === 'GET') {
        response.end(JSON.stringify(ledger));
        return;
    }
    const raw = await text(request);
    const call = { method: request.method, path: request.url, headers: request.headers, body: JSON.parse(raw) };
    const entry = { path: request.url, saga_id: request.headers['ce-subject'], body: raw };
    try {
        const stored = await idempotency.onRequest(call);
        if (stored) {
            response.writeHead(201).end(JSON.stringify(stored.body));
            return;
        }
        await idempotency.onResponse(call, { body: { id: ledger.push(entry) } });
        response.destroy();
    } catch (error) {
        ledger.push({ ...entry, refused: error.code });
        response.writeHead(error.code === 'REQUEST_IN_PROGRESS' ? 409 : 422).end();
    }
}

const server = createServer(serve).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
setTimeout(() => process.exit(), 600_000);
