# META.json has what PGXN requires, and every file that states the version states the same one.
use strict;
use warnings;

use JSON::PP                qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my ($version) = slurp_file('saga_ext.control') =~ /^default_version = '(.*)'$/m;
like($version, qr/\A\d+\.\d+\.\d+\z/, 'the version has three parts');

my $meta = decode_json(slurp_file('META.json'));
ok($meta->{$_}, "META.json has $_") for qw(name abstract maintainer license);
is($meta->{'meta-spec'}{version}, '1.0.0',  'it names its specification');
is($meta->{version},              $version, 'the distribution has the version');
for my $name (qw(saga_ext saga_proxy)) {
    my $provided = $meta->{provides}{$name};
    is($provided->{version}, $version, "and so has $name");
    like(slurp_file($provided->{file}), qr/^default_version = '\Q$version\E'$/m, 'as its control file says');
}

like(slurp_file('debian/changelog'), qr/\Asaga-ext \(\Q$version\E\)/, 'the Debian packages have the version');

my @released = grep { $_ ne $version } slurp_file('test/upgrade/releases') =~ /^(\d\S+) [0-9a-f]{40}$/mg;
is_deeply([ sort map {s{.*/}{}r} glob 'sql/updates/[0-9]*' ], [ sort @released ], 'each earlier release has an update');

done_testing;
