# examples/providers at work: a server, a sweeper, the sandbox, and a worker whose every queue points at it.
package Saga::Test::Shop;

use strict;
use warnings;

use JSON::PP;
use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Sandbox;
use Test::More;

my %secrets = (
    STRIPE_API_KEY        => 'sk_test_shop',
    STRIPE_WEBHOOK_SECRET => 'whsec_shop',
    TOSS_SECRET_KEY       => 'test_sk_shop',
    EASYPOST_API_KEY      => 'EZTKshop',
);

sub start {
    my ($class, @sandbox_options) = @_;
    return $class->start_with('shop', Saga::Test::Sandbox->start(@sandbox_options));
}

# Shops that share a sandbox have the same accounts there.  `settings` are further
# lines for the queues of Stripe and Toss.
sub start_with {
    my ($class, $name, $sandbox, %options) = @_;
    my $node = start_node($name);
    my $self = bless { node => $node, sandbox => $sandbox, address => '127.0.0.1:' . free_port() }, $class;

    $node->safe_psql('postgres', q{SELECT saga_restock('SKU-A', 1000)});
    $self->{worker}  = $self->run_worker(%options, before => "[worker]\nwebhook_listen = $self->{address}\n");
    $self->{sweeper} = start_program([ 'psql', '-Xc', q{CALL saga_sweep_loop('10 minutes')} ], node_env($node));

    # The first reconciliation would race with the webhooks of whatever a test does at the provider.
    if (($options{settings} // q{}) !~ /reconcile_every/) {
        $self->{worker}->wait_for_output(qr/"reconciled","queue":"$_"/) for qw(stripe toss);
    }
    return $self;
}

# Another saga-worker with the shop's queues.  `before` is the top of its
# configuration, and `arguments` are for its command line.
sub run_worker {
    my ($self, %options) = @_;
    my $url           = $self->{sandbox}->url;
    my $configuration = ($options{before} // q{}) . "[queue shipping]\nurl = $url/shipping\n";
    my %urls;
    for my $provider (qw(stripe toss easypost)) {
        $configuration .= slurp_file("examples/providers/$provider.conf") =~ s/^rate = .*\n//mr;
        $configuration .= $options{settings} // q{} if $provider ne 'easypost';
        $urls{ uc "${provider}_URL" } = "$url/$provider";
    }
    return start_program([ 'saga-worker', @{ $options{arguments} // [] }, temp_file($configuration) ],
        node_env($self->{node}), %secrets, %urls, no_proxy => q{*}, %{ $options{env} // {} });
}

# What saga-worker --reconcile prints, as in "orphan stripe, taken_back toss o-17", in alphabetical order.
sub reconcile {
    my ($self, $since, %options) = @_;
    my $process = $self->run_worker(
        settings => "reconcile_rate = 1000\n",
        %options, arguments => [ '--reconcile', '--since', $since ]
    );
    my $status = $process->finish;
    my @lines  = map { join q{ }, grep { length } (split /\t/)[ 0 .. 2 ] } grep { /\t/ } split /\n/, $process->output;
    return join ', ', (sort @lines), $status ? "exit $status: ${\ $process->output}" : ();
}

sub node {
    my ($self) = @_;
    return $self->{node};
}

sub sandbox {
    my ($self) = @_;
    return $self->{sandbox};
}

sub worker {
    my ($self) = @_;
    return $self->{worker};
}

sub sql {
    my ($self, $query) = @_;
    return $self->{node}->safe_psql('postgres', $query);
}

# Defines an example with short leases, and $delay between attempts.  With an
# hour's delay only a webhook can move a pending step.  With `ship`, the saga
# ends in a call to the shipping service, and can turn back until then.
# With `pack`, it waits for the step "packed" before that call.  `without`
# names a step to leave out.  `args` has more arguments for each step it names, and `keys` more keys, or undef for fewer.
# Only with `labels` does it keep its amount and currency, which would stop an odd value before it reaches a connector.
sub define {
    my ($self, $name, $example, %options) = @_;
    my $definition = decode_json(slurp_file("examples/providers/$example.json"));
    my $steps      = $definition->{steps};
    my $delay      = $options{delay} // '200 milliseconds';
    my $retry      = { attempts => 1000, delay => $delay, max_delay => $options{delay} // '1 second' };

    $definition->{labels} = $options{labels};
    delete @{$definition}{qw(labels amount currency)} if !$options{labels};
    @{$steps} = grep { $_->{name} ne ($options{without} // q{}) } @{$steps};
    for my $step (grep { $options{args}{ $_->{name} } } @{$steps}) {
        $step->{args} = { %{ $step->{args} }, %{ $options{args}{ $step->{name} } } };
    }
    for my $step (@{$steps}) {
        my $keys = $options{keys}{ $step->{name} } // {};
        %{$step} = (%{$step}, %{$keys});
        delete @{$step}{ grep { !defined $keys->{$_} } keys %{$keys} };
    }
    if ($options{ship} || $options{pack}) {
        @{$_}{qw(undo undo_lookup)} = qw(refund find_refund) for grep { delete $_->{pivot} } @{$steps};
        push @{$steps}, { name => 'packed', wait => '30 minutes' } if $options{pack};
        push @{$steps}, { name => 'shipping', queue => 'shipping', lookup => 'find', pivot => \1 };
    }
    for my $step (grep { $_->{queue} } @{$steps}) {
        @{$step}{qw(timeout retry)} = ($options{delay} ? '1 minute' : '3 seconds', $retry);
        $step->{undo_retry} = $retry if $step->{undo};
    }
    return $self->sql("SELECT saga_define('$name', ${\ literal($definition)})");
}

sub order {
    my ($self, $definition, $saga_id, %input) = @_;
    my $input = {
        items          => [ { sku => 'SKU-A', quantity => 1 } ],
        amount         => 45_000,
        currency       => 'KRW',
        payment_method => 'pm_card_visa',
        to_address     => { name   => '김민준', street1 => "테헤란로 152\n\"12층\"" },
        from_address   => { name   => 'Warehouse' },
        parcel         => { weight => 10.5 },
        %input,
    };
    return $self->sql("SELECT saga_start('$definition', ${\ literal($saga_id)}, ${\ literal($input)})");
}

sub amend {
    my ($self, $saga_id, %patch) = @_;
    return $self->sql("SELECT disposition FROM saga_amend(${\ literal($saga_id)}, ${\ literal(\%patch)})");
}

# Takes the buyer through Toss's checkout first.
sub toss_order {
    my ($self, $definition, $saga_id, %input) = @_;
    my $checkout = { orderId => $saga_id, amount => 45_000, %{ delete $input{checkout} // {} } };
    my $key      = $self->{sandbox}->control(POST => '/toss/checkout', $checkout)->{paymentKey};
    return $self->order($definition, $saga_id, payment_key => $key, %input);
}

sub subscribe {
    my ($self, $provider, %options) = @_;
    return $self->{sandbox}->control(
        POST => '/webhooks',
        {
            provider => $provider,
            url      => $self->webhook_url($provider),
            secret   => $secrets{STRIPE_WEBHOOK_SECRET},
            %options
        }
    );
}

sub webhook_url {
    my ($self, $provider) = @_;
    return "http://$self->{address}/webhooks/$provider";
}

sub await_webhooks {
    my ($self) = @_;
    return poll('webhooks', sub { $self->{sandbox}->control(GET => '/webhooks')->{open} == 0 });
}

# Waits until the history has an event, such as "payment pending".
sub await_event {
    my ($self, $saga_id, $event, $times) = @_;
    my $query =
        "SELECT count(*) FROM saga_history WHERE saga_id = ${\ literal($saga_id)} AND command || ' ' || event = '$event'";
    return poll("$event in $saga_id", sub { $self->sql($query) >= ($times // 1) });
}

# Asserts that a saga comes to a state, followed by its reason if it has one, and what the providers did for it.
sub reaches {
    my ($self, $saga_id, $state, $ledger, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    $self->comes_to($saga_id, $state, $name);
    return is($self->{sandbox}->ledger($saga_id), $ledger, "$name: the ledger has " . ($ledger || 'nothing'));
}

sub comes_to {
    my ($self, $saga_id, $state, $name) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $which = 'saga_id = ' . literal($saga_id);
    eventually_is($self->{node}, "SELECT concat_ws(' ', state, reason) FROM saga_instances WHERE $which",
        $state, "$name: $state")
        or diag $self->sql("SELECT version, command, event, attempt, disposition, state, data FROM saga_history"
            . " LEFT JOIN (SELECT saga_id, version, data FROM saga_data) d USING (saga_id, version) WHERE $which ORDER BY 1"
        );
    return;
}

sub states {
    my ($self, $saga_id) = @_;
    return $self->sql(
        "SELECT string_agg(state, ' ' ORDER BY version) FROM saga_history WHERE saga_id = ${\ literal($saga_id)}");
}

sub cases {
    my ($self, $saga_id) = @_;
    return $self->sql(
        "SELECT string_agg(kind || ' ' || command, ', ' ORDER BY opened_at) FROM saga_cases WHERE saga_id = ${\ literal($saga_id)}"
    );
}

# A field of the command's latest result, or with $kind 'error' of its latest error.
sub data {
    my ($self, $saga_id, $command, $field, $kind) = @_;
    return $self->sql("SELECT data ->> '$field' FROM saga_data WHERE saga_id = ${\ literal($saga_id)}"
            . " AND command = '$command' AND kind = '${\ ($kind // 'result')}' ORDER BY version DESC LIMIT 1");
}

sub finish {
    my ($self) = @_;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is($self->{worker}->stop, 0, 'the worker stops cleanly');
    my $secret = join q{|}, values %secrets, '_secret_sandbox', 'ps_sandbox_secret';
    unlike($self->{worker}->output . $self->sql('SELECT data FROM saga_data'),
        qr/$secret/, 'no secret is logged or stored');
    return done_testing();
}

1;
