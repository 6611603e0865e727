# scripts/check-folders passes a small tree that keeps every rule, and finds each way to break one.
use strict;
use warnings;

use Cwd            qw(getcwd);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $script = getcwd() . '/scripts/check-folders';
my %sound  = (
    'scripts/folders.txt' => <<~'END',
        [extension]
        src/executor
        src/attach src/stock
        src/storage: tables
        src/pg
        src/machine: pure

        [worker]
        worker
        worker/db
        common

        [console]
        console
        common
        END
    'sql/schema/tables.sql' => "CREATE TABLE saga.outbox (id int);\nCREATE SEQUENCE saga.event_id;\n",
    'src/executor/batch.h'  => "void RunBatch(void);\n",
    'src/executor/batch.c'  => <<~'END',
        #include "batch.h"
        #include "storage/outbox.h"
        #include "stock/hold.h"
        /* Storage runs "DELETE FROM saga.outbox". */
        void RunBatch(void)
        {
            Run('"', "SELECT saga.outbox_size(), current_setting('saga.time_shift')", saga.outbox);
            elog(ERROR, "saga.outbox (%d) is full", OutboxTable());
            table_open(usersTable, NoLock);
        }
        END
    'src/attach/attach.c'  => "static void RunBatch(void)\n{\n}\n",
    'src/stock/hold.h'     => "/* RunBatch calls this. */\n",
    'src/storage/outbox.h' => "Oid OutboxTable(void);\n",
    'src/storage/outbox.c' => <<~'END',
        Oid OutboxTable(void)
        {
            Run("DELETE FROM saga.outbox");
            return get_relname_relid("outbox", get_namespace_oid("saga", false));
        }
        END
    'src/pg/query.c'        => qq{#include "executor/spi.h"\n#include "storage/lmgr.h"\n#include "machine/machine.h"\n},
    'src/machine/machine.h' => "#include <stdint.h>\n",
    'worker/main.c'         => qq{#include "db/pool.h"\n#include "common/log.h"\n},
    'worker/queue.h'        => '',
    'worker/db/pool.h'      => qq{#include "log.h"\n},
    'console/main.c'        => qq{#include "common/log.h"\n},
    'common/log.h'          => '',
);

# Checks the sound tree with lines added to some files. Returns the exit status and the findings.
sub check {
    my ($additions, @programs) = @_;
    my $tree = PostgreSQL::Test::Utils::tempdir();
    for my $files (\%sound, $additions) {
        make_path(dirname("$tree/$_")) for keys %$files;
        append_to_file("$tree/$_", $files->{$_}) for keys %$files;
    }
    IPC::Run::run([ $script, @programs ], '>&', \my $output, init => sub { chdir $tree or die "$tree: $!\n" });
    return ($? >> 8) . " $output";
}

is(check({}), '0 ', q{a sound tree passes, with PostgreSQL's own storage/ and executor/ headers});

for my $case (
    [ 'src/pg/query.c',   '#include "storage/outbox.h"',      4, 'src/storage/outbox.h is in src/storage, which is not below src/pg' ],
    [ 'src/pg/query.c',   '#include <executor/batch.h>',      4, 'is in src/executor, which is not below' ],
    [ 'src/pg/query.c',   '#include "../executor/batch.h"',   4, 'is in src/executor, which is not below' ],
    [ 'src/attach/new.c', '#include "stock/hold.h"',          1, 'is in src/stock, which is not below src/attach' ],
    [ 'src/stock/hold.h', 'extern void RunBatch(void);',      2, 'RunBatch() is in src/executor, which is not below' ],
    [ 'src/machine/a.c',  '#include "postgres.h"',            1, 'is pure, so it cannot include postgres.h' ],
    [ 'src/machine/a.c',  '#include <utils/elog.h>',          1, 'is pure, so it cannot include utils/elog.h' ],
    [ 'src/other/new.c',  '',                                 1, 'is in no folder' ],
    [ 'src/storage/lock.h', '',                               1, q{hides PostgreSQL's header} ],
    [ 'src/stock/new.c',  'Run("TABLE saga.outbox");',        1, 'may name saga.outbox' ],
    [ 'src/stock/new.c',  qq{Run("TABLE saga.out"\n"box");},  1, 'may name saga.outbox' ],
    [ 'src/stock/new.c',  'Run("TABLE saga.\"outbox\"");',    1, 'may name saga.outbox' ],
    [ 'src/stock/new.c',  'Run("TABLE saga.%s", name);',      1, 'may name saga.%s' ],
    [ 'src/stock/new.c',  q{Run("nextval('saga.event_id')");}, 1, 'may name saga.event_id' ],
    [ 'src/stock/new.c',  'get_relname_relid("outbox", schema);', 1, 'may look up our tables' ],
    [ 'src/stock/new.c',  'get_relname_relid(name, get_namespace_oid("saga", false));', 1, 'may look up our tables' ],
    [ 'src/stock/new.c',  'makeRangeVar("saga", name, -1);',  1, 'may look up our tables' ],
    [ 'src/stock/new.c',  'table_open(OutboxTable(), NoLock);', 1, 'may open our tables' ],
    [ 'worker/db/pool.h', '#include "queue.h"',               2, 'is in worker, which is not below worker/db' ],
    [ 'console/main.c',   '#include "../worker/queue.h"',     2, 'worker/queue.h is in no folder of this program' ],
    )
{
    my ($path, $added, $line, $finding) = @$case;
    like(check({ $path => "$added\n" }), qr/\A1 \Q$path\E:$line: .*\Q$finding\E.*\n\z/, "$path $finding");
}

my %broken_worker = ('common/log.h' => qq{#include "worker/queue.h"\n});
like(check(\%broken_worker, 'worker'), qr/\A1 .*not below common/, 'a program can be checked alone');
is(check(\%broken_worker, 'extension'), '0 ', 'and the others are left out');
like(check({}, 'wroker'), qr/\A[1-9]\d* .*no program "wroker"/, 'an unknown program is an error');
like(check({ 'scripts/folders.txt' => "gone\n" }), qr/\A1 .*there is no gone/, 'so is a folder that does not exist');
like(check({ 'scripts/folders.txt' => "common: prue\n" }), qr/\A[1-9]\d* .*cannot read the line/, 'and an unknown mark');

done_testing();
