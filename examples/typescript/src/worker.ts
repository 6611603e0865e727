// A worker for jobs that may outlast their lease. It runs one at a time; start several for more.
import {setTimeout as sleep} from 'node:timers/promises';
import type {Pool} from 'pg';

// The columns of saga_command that a job needs.
export interface Command {
  saga_id: string;
  command: string;
  action: string;
  mode: 'execute' | 'lookup';
  undo: boolean;
  attempt: number;
  effect_id: string;
  idempotency_key: string;
  payload: unknown;
  may_retry: boolean;
}

export interface Report {
  outcome: 'succeeded' | 'rejected' | 'pending' | 'retry' | 'unknown' | 'absent';
  result?: object;
}

// A job must stop when its signal is aborted, since another worker may then get the command.
export type Job = (command: Command, signal: AbortSignal) => Promise<Report>;

export interface Options {
  queue: string;
  job: Job;
  stop: AbortSignal; // the job in hand is finished first
  leaseMs?: number; // how far ahead each heartbeat puts the lease's end
  onError?: (error: unknown) => void;
}

// The database says how long is left, so the two machines' clocks need not agree.
const msUntil = (instant: string) => `(extract(epoch FROM ${instant} - clock_timestamp()) * 1000)::float8`;

class Worker {
  private readonly leaseMs: number;
  private readonly onError: (error: unknown) => void;

  constructor(private readonly pool: Pool, private readonly options: Options) {
    this.leaseMs = options.leaseMs ?? 30_000;
    this.onError = options.onError ?? console.error;
  }

  async run(): Promise<void> {
    while (!this.options.stop.aborted) {
      try {
        await this.takeOne();
      } catch (error) {
        // A command whose report was lost comes back when its lease ends, under the same key.
        this.onError(error);
        await sleep(1000);
      }
    }
  }

  // Each query commits by itself. A claim must be committed before its job begins.
  private async takeOne(): Promise<void> {
    const queues = [this.options.queue];
    const askedAt = performance.now();
    const {rows: [claim]} = await this.pool.query<{command: Command; ms: number}>(
      `SELECT to_jsonb(c) AS command, ${msUntil('c.expires_at')} AS ms FROM saga_claim($1) c`, [queues]);
    if (!claim) {
      await this.pool.query('SELECT saga_wait($1)', [queues]);
      return;
    }

    const {command} = claim;
    const lease = new AbortController();
    const heartbeat = this.keepLease(command, askedAt + claim.ms, lease);
    let report: Report;
    try {
      report = await this.options.job(command, lease.signal);
    } catch (error) {
      this.onError(error);
      report = {outcome: 'unknown'}; // whatever went wrong, it may have happened
    }
    lease.abort();

    // Even after the lease has ended: a late success still counts.
    await this.pool.query('SELECT saga_advance($1, $2, $3, $4, $5, $6)', [command.saga_id, command.command,
      report.outcome, report.result && JSON.stringify(report.result), command.attempt, command.idempotency_key]);
    await heartbeat;
  }

  // Extends the lease until the job ends, and aborts the job once the lease is over.
  private async keepLease(command: Command, endsAt: number, lease: AbortController): Promise<void> {
    const left = () => Math.min(endsAt - performance.now(), this.leaseMs);
    const giveUp = () => { lease.abort(new Error(`the lease on ${command.command} of ${command.saga_id} is over`)); };
    // A database that does not answer cannot say that the lease is over.
    const watch = () => setTimeout(giveUp, Math.min(endsAt - performance.now(), 2 ** 31 - 1));
    let watchdog = watch();

    while (await sleep(Math.max(left() / 3, 20), true, {signal: lease.signal}).catch(() => false)) {
      try {
        const askedAt = performance.now();
        const {rows: [row]} = await this.pool.query<{ms: number | null}>(
          `SELECT ${msUntil('saga_extend($1, $2, $3, $4)')} AS ms`,
          [command.saga_id, command.command, command.attempt, `${String(this.leaseMs)} milliseconds`]);
        if (row?.ms == null) break;
        endsAt = askedAt + row.ms;
        clearTimeout(watchdog);
        watchdog = watch();
      } catch (error) {
        this.onError(error);
      }
    }
    clearTimeout(watchdog);
    giveUp();
  }
}

export function runWorker(pool: Pool, options: Options): Promise<void> {
  return new Worker(pool, options).run();
}
