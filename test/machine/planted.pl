#!/usr/bin/perl
# Shows that the explorer can fail: plants one bug at a time in a copy of the
# machine's source, and expects the promise that it breaks. Run it from the top directory.
use strict;
use warnings;

use File::Temp qw(tempdir);
use Test::More;

# What is planted, the file, its text before and after, the plan, and what the explorer must say.
my @plants = (
	[
		'an early rejection waits for its turn', 'action.c',
		'if (NeedsCheckAhead(plan, saga, step))', 'if (false)',
		'wait', 'sure to be rejected'
	],
	[
		'undo_always forgets a step that was never reached', 'settle.c',
		'if (plan->undoAlways && (', 'if (false && (',
		'prepaid', 'CANCELLED with an effect that stands|An undo ran before that of a later step'
	],
	[
		'a mistake of ours ends doubt', 'report.c',
		'if (IsUncertain(command)) {', 'if (false) {',
		'order', 'executed again although the participant had it|pivot had taken effect'
	],
	[
		'doubt is not sticky', 'command.c',
		'if (outcome == OUTCOME_RETRY)',
		'if (outcome == OUTCOME_RETRY) command->doubt.isUnknown = command->doubt.wasEver = false; if (outcome == OUTCOME_RETRY)',
		'tour', 'CANCELLED with an effect that stands'
	],
	[
		'a failed lookup ends doubt', 'command.c',
		'if (outcome == OUTCOME_UNKNOWN)',
		'if (outcome == OUTCOME_RETRY) command->doubt.isUnknown = false; else if (outcome == OUTCOME_UNKNOWN)',
		'order', 'executed again although the participant had it'
	],
	[
		'an early absent is conclusive', 'command.c',
		'command->lease.claimedAt <= command->lease.executionEndsAt', 'false',
		'order', 'executed again although the participant had it'
	],
	[
		'claims ignore the deadline', 'offer.c',
		'offer->isFirstCall =', 'offer->deadline = offer->claimBy = NEVER; offer->isFirstCall =',
		'tour', 'executed after the deadline'
	],
	[
		'claims ignore an expired hold', 'offer.c',
		'offer->claimBy = ClaimLimit(plan, saga, step);', q{},
		'order', 'executed for stock that was gone'
	],
	[
		'undos do not wait for each other', 'settle.c',
		'mustWait |= isBusy;', q{},
		'order', 'undo ran before that of a later step'
	],
	[
		'a step in doubt is sent again past a reversal', 'settle.c',
		'mustWait && !command->doubt.isPending', 'mustWait && !IsUncertain(command)',
		'parallel', 'The saga moved on past'
	],
	[
		'on_undo_failure is ignored', 'settle.c',
		'transition->plan->stopOnUndoFailure &&', 'false &&',
		'tour_stop', 'against the policy'
	],
	[
		'a pivot in doubt lets the saga turn back', 'settle.c',
		'pivot->lease.isHeld || IsUncertain(pivot)', 'pivot->lease.isHeld',
		'parallel', 'while the pivot was leased, pending or in doubt'
	],
	[
		'only a known success is undone', 'settle.c',
		'forward->hasSucceeded || forward->doubt.wasEver', 'forward->hasSucceeded',
		'tour', 'CANCELLED with an effect that stands'
	],
	[
		'a parallel step needs only its last branch', 'settle.c',
		'isDone &= AdvanceStep', 'isDone = AdvanceStep',
		'parallel', 'past a step that had not taken effect'
	],
	[
		'a late success is dropped', 'success.c',
		'if (command->hasSucceeded && !(isNews',
		'if (command->phase == PHASE_GIVEN_UP || command->hasSucceeded && !(isNews',
		'tour', 'A reported success was dropped'
	],
	[
		'an undo is repeated under the key that answered absent', 'success.c',
		'ChangeKey(undo);', 'undo->lateUndo.undoneOnce = true;',
		'tour', 'CANCELLED with an effect that stands'
	],
	[
		'an undo that said yes is not repeated', 'success.c',
		'if (undo->phase == PHASE_SUCCEEDED) {', 'if (false) {',
		'tour', 'CANCELLED with an effect that stands'
	],
	[
		'a failure of any attempt ends the running one', 'report.c',
		'!command->lease.isHeld || event->attempt != command->attempt', '!command->lease.isHeld',
		'tour', 'a failure of a closed attempt is not stale'
	],
	[
		'every retry by an operator changes the key', 'operator.c',
		'command->keys.isSpent && command->phase != PHASE_OPEN', 'command->phase != PHASE_OPEN',
		'order', 'took effect twice|under a second key'
	],
	[
		'a failed undo opens no case', 'cases.c',
		'HasFailed(undo) &&', 'false &&',
		'tour', 'CANCELLED with an effect that stands|undo ran before'
	],
	[
		'a closed case is not listed', 'cases.c',
		'command->cases &= ~CASE_BIT(kind);', 'command->cases &= ~CASE_BIT(kind); continue;',
		'order', 'list of case changes'
	],
	[
		'a lost hold under review asks nobody', 'cases.c',
		'LossNeedsPerson(plan, saga, step) && !saga->turnedBack', 'false',
		'order_review', 'can neither finish nor reach review'
	],
	[
		'a field is not stored', 'pack.c',
		'FLAG(retrying)', q{},
		'tour', 'does not come back from its stored form'
	],
	[
		'a step in doubt counts as untouched', 'amend.c',
		'command->doubt.wasEver && command->phase != PHASE_REJECTED', 'false',
		'amended', 'payload that the input no longer asks for'
	],
	[
		'an amended step keeps a key that was handed out', 'amend.c',
		'KeyWasHandedOut(command) || command->keys.isSpent', 'command->keys.isSpent',
		'amended', 'A key that was handed out got another payload'
	],
	[
		'an amendment outruns the sweep', 'amend.c',
		' || saga->deadline <= transition->now', q{},
		'amended', 'had to turn back was amended'
	],
	[
		'a success with an old payload is no conflict', 'earlier_key.c',
		' && !hadOtherPayload', q{},
		'cards', 'there is no case'
	],
	[
		'an undo has the latest payload', 'command.c',
		'if (undo && forward->keys.standing != 0)', 'if (false)',
		'cards', 'lacks the payload of the delivery'
	],
	[
		'a rejected try is left open', 'settle.c',
		'if (MayHaveOpenTry(plan, step))', 'if (false)',
		'cards', 'the buyer can still complete'
	],
	[
		'an optional step in doubt is passed over', 'rejection.c',
		' && !IsUncertain(command)', q{},
		'late_fee', 'in doubt was passed over'
	],
	[
		'a rejection counts as silence', 'rejection.c',
		' && command->cause == CAUSE_TIMED_OUT', q{},
		'optional', 'past a wait that was rejected'
	],
	[
		'a hold ignores the time from its path', 'action.c',
		'plan->isTimedByPath ? transition->event->until :', 'plan->isTimedByPath ? NEVER :',
		'dated', 'stock that was gone|neither finish'
	],
	[
		'a migration issues a touched step anew', 'migrate.c',
		'mayBeIssuedAnew = !MachineStepIsTouched(earlier, transition->saga, index) &&', 'mayBeIssuedAnew =',
		'draft', 'lost its key in a migration|another payload'
	],
	[
		'a migration forgets a step that was only answered retry', 'migrate.c',
		' || command->attempt > 0', q{},
		'draft', 'lost its place|another payload'
	],
	[
		'a longer lease ignores the deadline', 'command.c',
		'end = transition->saga->deadline;', 'end += 0;',
		'amended', 'extended past a deadline'
	],
	[
		'absent is conclusive within a longer lease', 'command.c',
		'command->lease.executionEndsAt = command->dueAt;', 'end += 0;',
		'amended', 'executed again although the participant had it'
	],
	[
		'a restored saga turns back before it has caught up', 'settle.c',
		' && !isUndecided && !saga->isCatchingUp;', ' && !isUndecided;',
		'restored', 'although the pivot had taken effect|CANCELLED with an effect'
	],
	[
		'a restored saga does not ask after its undos', 'undo_check.c',
		'isNeeded = command->blocked = true;', ';',
		'restored', 'past a step that had not taken effect'
	],
	[
		'a restored saga uses its attempts again', 'restore.c',
		'command->attempt = saga->attemptFloor;', q{},
		'restored', 'handed out again'
	],
	[
		'children that are the pivot let their parent turn back', 'settle.c',
		'pivot->phase == PHASE_REVERSED ||', 'pivot->phase == PHASE_REVERSED || false &&',
		'carriers', 'pivot had taken effect|while the pivot was'
	],
	[
		'one completed child does not pass the pivot', 'settle.c',
		'pivot->children.succeeded > 0 &&', 'false &&',
		'parcels_all', 'pivot had taken effect'
	],
	[
		'the first failure does not cancel the other children', 'children.c',
		'step->children.hasFailure && !kind->requiresAny', 'false',
		'rooms_all', 'after its sibling had failed'
	],
	[
		'any needs no item at all', 'children.c',
		'event->count < event->itemCount', 'true',
		'rooms_any', 'past a step that had not taken effect'
	],
	[
		'a child does not stand by', 'children.c',
		'.mayTurnBack = transition->plan->steps[index].hasUndo', '.mayTurnBack = false',
		'stay', 'while its parent could still turn back'
	],
	[
		'the limit from a parent does not bind claims', 'offer.c',
		'if (parentLimit != 0)', 'if (false)',
		'stay', 'after its parent.s deadline'
	],
	[
		'a child that came late opens no conflict', 'children.c',
		'if (news->to != STANDING_LATE)', 'if (true)',
		'carriers', 'pivot had taken effect|CANCELLED with an effect|Two alternatives'
	],
);

my $copy = tempdir(CLEANUP => 1);
my $explorer = "$copy/build/unit/machine_explore";

sub read_file
{
	my ($path) = @_;
	open my $file, '<', $path or die "cannot read $path: $!\n";
	local $/ = undef;
	my $text = <$file>;
	close $file or die "cannot read $path: $!\n";
	return $text;
}

sub write_source
{
	my ($name, $text) = @_;
	open my $file, '>', "$copy/src/machine/$name" or die "cannot write $name: $!\n";
	print {$file} $text;
	close $file or die "cannot write $name: $!\n";
	# Not every file system's clock is fine enough for make.
	unlink $explorer, "$copy/build/machine/machine/" . ($name =~ s/c$/o/r);
	return;
}

sub explore
{
	my ($faults, $plan) = @_;
	local $ENV{MAKEFLAGS} = q{};
	system('make', '-s', '-C', 'test/machine', "SOURCE=$copy/src", "BUILD=$copy/build", 'CFLAGS=-O1 -w', 'LDFLAGS=',
		$explorer) == 0
	  or return 'it does not compile';
	open my $run, '-|', $explorer, $faults, $plan or die "cannot run $explorer: $!\n";
	my $output = q{};
	# One story is enough, so the other participants are spared.
	while (my $line = <$run>)
	{
		last if $output =~ /^not ok/m && $line !~ /^#/;
		$output .= $line;
	}
	close $run;
	return $output;
}

mkdir "$copy/src" or die "cannot create $copy/src: $!\n";
system('cp', '-R', 'src/machine', 'src/explore', "$copy/src") == 0 or die "cannot copy the source\n";
like(explore(2, 'order'), qr/\A(?:ok .*\n){3}1\.\.3\n\z/, 'the copy passes with nothing planted');

for my $plant (@plants)
{
	my ($bug, $name, $before, $after, $plan, $promise) = @{$plant};
	my $source = read_file("src/machine/$name");
	my $planted = $source;
	my $places = $planted =~ s/\Q$before\E/$after/g;

	if ($places != 1)
	{
		fail("caught: $bug");
		diag("$name must have this text exactly once: $before");
		next;
	}
	write_source($name, $planted);
	like(explore(3, $plan), qr/^not ok .*\n# .*(?:$promise).*\n# +1\. the saga starts/m, "caught: $bug");
	write_source($name, $source);
}

done_testing();
