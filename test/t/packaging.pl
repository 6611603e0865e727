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
is($meta->{'meta-spec'}{version},        '1.0.0',  'it names its specification');
is($meta->{version},                     $version, 'the distribution has the version');
is($meta->{provides}{saga_ext}{version}, $version, 'and so has the extension');
ok(-f $meta->{provides}{saga_ext}{file}, 'the file that it provides exists');

like(slurp_file('debian/changelog'), qr/\Asaga-ext \(\Q$version\E\)/, 'the Debian packages have the version');

done_testing;
