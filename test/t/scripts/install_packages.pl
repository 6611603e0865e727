# scripts/install-packages keeps the servers that tests use from running as services.  The system's tools are stand-ins.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

# What it asks of the system when these packages are missing, and apt-get ends with that status.
sub calls {
    my ($missing, $status) = @_;
    my $bin   = PostgreSQL::Test::Utils::tempdir();
    my %tools = (
        'dpkg-query' => qq{case " $missing " in *" \$3 "*) ;; *) echo installed ;; esac},
        'apt-get'    => qq{case "\$*" in *install*) echo install >>$bin/calls; exit $status ;; esac},
        systemctl    => qq{[ "\$1" = show-environment ] || { shift; echo "\$*" >>$bin/calls; }},
        sudo         => q{[ "$1" = -v ] || exec "$@"},
    );
    append_to_file("$bin/$_", "#!/bin/sh\n$tools{$_}\n") for keys %tools;
    chmod 0700, map {"$bin/$_"} keys %tools;

    local $ENV{PATH} = "$bin:$ENV{PATH}";
    IPC::Run::run([qw(scripts/install-packages test)], '>&', \my $output);
    return slurp_file("$bin/calls") . 'exit ' . ($? >> 8);
}

my $around = "mask --runtime %1\$s\ninstall\nunmask --runtime %1\$s\ndisable --now %1\$s\nexit %2\$d";
is(calls('kcat pgbouncer prometheus', 0), sprintf($around, 'pgbouncer.service prometheus.service', 0), 'new servers are neither started nor enabled');
is(calls('prometheus', 100), sprintf($around, 'prometheus.service', 100), 'a failed installation leaves no mask');
is(calls('kcat',       0),   "install\nexit 0",                           'servers that were there are left alone');

done_testing;
