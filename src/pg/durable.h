#pragma once

/*
 * For what someone outside will rely on and not repeat. The commit is flushed, and waits for any
 * synchronous standby, whatever synchronous_commit says. Call it after EngineLeave.
 */
extern void MakeCommitDurable(void);
