# The references name all that is public, and every link in the project's Markdown leads somewhere.
use strict;
use warnings;

use File::Basename qw(dirname);
use File::Find     qw(find);
use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main');
my %page = map { $_ => slurp_file("docs/$_.md") } qw(sql definitions worker install monitoring);

sub rows {
    my ($query) = @_;
    return split /\n/, $node->safe_psql('postgres', $query);
}

sub sources {
    my ($pattern, @folders) = @_;
    my @paths;
    my $wanted = sub { $File::Find::prune = m{/(?:build|node_modules)\z}; push @paths, $_ if /$pattern/ };
    find({ no_chdir => 1, wanted => $wanted }, @folders);
    return @paths;
}

# A name that ends in a dot is the beginning of a key.
sub are_named {
    my ($what, $text, @names) = @_;
    cmp_ok(scalar @names, '>', 1, "there are $what");
    my @missing = grep { index($text, /[.]\z/ ? "`$_" : "`$_`") < 0 } @names;
    return is(join(', ', @missing), q{}, "the manual has all $what");
}

are_named('functions, with their arguments', $page{sql} =~ s/ = (?:'[^']*'|\w+)//gr, rows(<<'SQL'));
    SELECT DISTINCT format('%s(%s)', proname, array_to_string(proargnames[:pronargs], ', '))
    FROM pg_proc WHERE pronamespace = 'public'::regnamespace
SQL
my %views = $page{sql} =~ /^\| `(saga_\w+)` \|.*\| `(.*)` \|$/mg;
is_deeply(\%views, { map { split /[|]/ } rows(<<'SQL') }, 'the manual has all views, with their columns');
    SELECT table_name, string_agg(column_name, ', ' ORDER BY ordinal_position)
    FROM information_schema.columns WHERE table_schema = 'public' GROUP BY table_name
SQL
are_named('types', $page{sql}, rows(q{SELECT relname FROM pg_class WHERE relkind = 'c' AND relname ^@ 'saga_'}));
are_named('columns of a command', $page{sql}, rows(q{SELECT json_object_keys(to_json(json_populate_record(NULL::saga_command, '{}')))}));
are_named('settings',      $page{sql}, rows(q{LOAD 'saga_ext'; SELECT name FROM pg_settings WHERE name ^@ 'saga.'}));
are_named('health checks', $page{sql}, rows('SELECT check_name FROM saga_health'));
are_named('SQLSTATEs', $page{sql},
    map { tr/', //dr } map { slurp_file($_) =~ /MAKE_SQLSTATE\(('S', 'G'.*?)\)/g } sources(qr/[.][ch]\z/, 'src'));

my $decoder = join q{}, map { slurp_file($_) } glob 'src/definition/*.c';
are_named('keys of a definition', $page{definitions} =~ s/"(\w+)":/`$1`/gr,
    map {/"(\w+)"/g} $decoder =~ /(\(const char \*const\[\]\)\{.*?\}|define COMMON_KEYS[^\n]*)/sg);

my $worker = join q{}, map { slurp_file($_) } sources(qr/[.]c\z/, 'worker');
are_named('keys of the worker', $page{worker}, map {/[.]name = "([\w.]+)"/g} $worker =~ /struct config_key ?\w*\[\](?: = |\))\{(.*?)\{0\}/sg);
are_named('metrics', "$page{worker}$page{monitoring}", $worker =~ /\{\s*"(?:saga_worker_|(?=saga_))(\w+)",\s*"[A-Z\d][a-z ]/g);
for my $program ([ worker => $page{worker} ], [ console => $page{install} ]) {
    my ($name, $text) = @{$program};
    my @options = grep { !/help|version/ } slurp_file("$name/main.c") =~ /\{"([\w-]+)", (?:no|required)_argument/g;
    are_named("options of the $name", $text =~ s/(--[\w-]+)/`$1`/gr, map {"--$_"} @options);
}

sub has_anchor {
    my ($path, $anchor) = @_;
    my @headings = (slurp_file($path) =~ s/^```.*?^```//msgr) =~ /^#+ (.*)/mg;
    return grep { $anchor eq lc s/[^\w -]//gr =~ tr/ /-/r } @headings;
}

sub leads_somewhere {
    my ($folder, $from, $link) = @_;
    my ($file, $anchor) = split /#/, $link;
    my $target = $file eq q{} ? $from : "$folder/$file";
    return -e $target && (!$anchor || has_anchor($target, $anchor));
}

for my $path (sources(qr/[.]md\z/, q{.})) {
    my @links = grep { !/^https?:/ } slurp_file($path) =~ /\]\(([^)\s]+)\)/g;
    is(join(', ', grep { !leads_somewhere(dirname($path), $path, $_) } @links), q{}, "the links of $path");
}
my @mentions = map { slurp_file($_) =~ m{\b(docs/\w+[.]md(?:#[\w-]+)?)}g }
    'Makefile', 'META.json', sources(qr{[.](?:[ch]|sql|p[lm]|js|yml)\z|^scripts/.}, qw(src sql worker console sandbox scripts test examples monitoring));
is(join(', ', grep { !leads_somewhere(q{.}, q{}, $_) } @mentions), q{}, 'the pages that the code names');

done_testing();
