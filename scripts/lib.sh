# shellcheck shell=bash
# What the scripts share: scratch directories, and private installations of
# PostgreSQL that hold the extension as built from this checkout.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PG_CONFIG=${PG_CONFIG:-pg_config}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# The major version of the PostgreSQL that the pg_config $1 belongs to.
postgresql_major() {
	"$1" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

# Runs make in the checkout, quietly and one caller at a time.
build() {
	mkdir -p "$root/build"
	MAKEFLAGS='' flock "$root/build/.lock" make -s -C "$root" -j"$(nproc)" "$@" >&2
}

# A loopback port that nothing listens on, from below the kernel's ephemeral range.
free_port() {
	perl -MIO::Socket::INET -e '
		do { $port = 20000 + int rand 12000 } until IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port");
		print "$port\n"'
}

# PostgreSQL refuses to run as root, so root lends its servers to this account.
server_account() {
	if id postgres >/dev/null 2>&1; then echo postgres; else echo nobody; fi
}

as_server_user() {
	if ((EUID == 0)); then
		local account
		account=$(server_account)
		setpriv --reuid="$account" --regid="$(id -g "$account")" --clear-groups \
			env -C "$scratch" HOME="$scratch" USER="$account" LOGNAME="$account" "$@"
	else
		env -C "$scratch" "$@"
	fi
}

give_to_server_user() {
	if ((EUID == 0)); then chown -hR "$(server_account)" "$@"; fi
}

# Sets $scratch to a new directory that is removed on exit, after the commands
# given to on_exit.  It is under /tmp because the server's account may be unable
# to read the checkout or $TMPDIR, and because a socket's path must be short.
make_scratch() {
	scratch=$(mktemp -d /tmp/saga_ext.XXXXXX)
	give_to_server_user "$scratch"
	exit_commands=()
	trap clean_up EXIT
	trap 'exit 129' HUP
	trap 'exit 130' INT
	trap 'exit 141' PIPE
	trap 'exit 143' TERM
}

on_exit() {
	exit_commands=("$1" "${exit_commands[@]}")
}

clean_up() {
	local command
	trap '' HUP INT PIPE TERM
	for command in "${exit_commands[@]}"; do "$command" || true; done
	rm -rf "$scratch"
}

# Copies the checkout's sources, committed or not, to the new directory $1.
copy_sources() {
	mkdir "$1"
	tar -c -C "$root" --exclude=./.git --exclude=./build --exclude=./saga_ext.so --exclude=node_modules . |
		tar -x -C "$1" --no-same-owner
}

# Copies the commit $1 to the new directory $2.
copy_commit() {
	git -C "$root" cat-file -e "$1^{commit}" 2>/dev/null ||
		die "commit $1 is not in this clone. If the clone is shallow, run \"git fetch --unshallow\""
	mkdir "$2"
	git -C "$root" archive "$1" | tar -x -C "$2"
}

released_commits() {
	awk '!/^#/ { print $2 }' "$root/test/upgrade/releases"
}

# The version of the sources in $1.
extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p" "$1/saga_ext.control"
}

# Mirrors the PostgreSQL of $PG_CONFIG, without any saga_ext that it has, under
# the directory $1, and sets $mirror_bindir.  PostgreSQL finds its files relative
# to its executables, so those are copied and the rest is linked.
mirror_postgresql() {
	local mirror=$1 bindir sharedir directory
	bindir=$("$PG_CONFIG" --bindir)
	sharedir=$("$PG_CONFIG" --sharedir)
	[[ -x $bindir/postgres ]] || die "there is no PostgreSQL server in $bindir; run \"make packages\""

	mirror_bindir=$mirror$bindir
	mkdir -p "$mirror_bindir"
	cp -R "$bindir/." "$mirror_bindir"
	for directory in "$sharedir" "$sharedir/extension" "$("$PG_CONFIG" --pkglibdir)" \
		"$("$PG_CONFIG" --pkgincludedir)"; do
		mkdir -p "$mirror$directory"
		find "$directory/" -mindepth 1 -maxdepth 1 ! -name extension ! -name 'saga_*' \
			-exec ln -s -t "$mirror$directory" {} +
	done
	give_to_server_user "$mirror"
	[[ $("$mirror_bindir/pg_config" --sharedir) == "$mirror"/* ]] ||
		die "the PostgreSQL in $bindir does not run from a copy; set PG_CONFIG to another"
}

# Makes the installation in $1 the one that servers start from, here and in the
# scripts that we run, and creates the empty cluster that each of them copies.
use_installation() {
	export SAGA_BINDIR=$1 PATH=$1:$PATH
	SAGA_EMPTY_CLUSTER=$(as_server_user mktemp -d "$scratch/empty-cluster.XXX")
	export SAGA_EMPTY_CLUSTER

	# No setting meant for a real server may reach a throwaway one's clients.
	local name
	for name in $(compgen -e PG); do
		[[ $name == PG_* ]] || unset "$name"
	done

	as_server_user initdb --pgdata="$SAGA_EMPTY_CLUSTER" --username=postgres --encoding=UTF8 \
		--locale=C --auth=trust --data-checksums --wal-segsize="${SAGA_WAL_SEGMENT_MB:-1}" --no-sync >/dev/null
}

# conda-forge's builds cannot be mirrored, and those that test-versions throws away need not be.
is_throwaway_postgresql() {
	[[ -e $("$PG_CONFIG" --bindir)/../throwaway ]]
}

# Builds the extension, and installs it into the mirror at $1.
install_files() {
	if is_throwaway_postgresql; then
		(umask 022 && build install)
	else
		build install DESTDIR="$1"
		give_to_server_user "$1"
	fi
}

# Builds the extension into a new mirror at $1, and uses that.
install_extension() {
	if is_throwaway_postgresql; then mirror_bindir=$("$PG_CONFIG" --bindir); else mirror_postgresql "$1"; fi
	install_files "$1"
	use_installation "$mirror_bindir"
}

# A calling script may have done this already.
prepare_installation() {
	[[ -n ${SAGA_BINDIR:-} ]] || install_extension "$scratch/installation"
}
