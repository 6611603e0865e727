# shellcheck shell=bash
# What the scripts share: a scratch directory, and a private installation of
# PostgreSQL that holds the extension as built from this checkout.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PG_CONFIG=${PG_CONFIG:-pg_config}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Runs make in the checkout, quietly and one caller at a time.
build() {
	mkdir -p "$root/build"
	MAKEFLAGS='' flock "$root/build/.lock" make -s -C "$root" -j"$(nproc)" "$@" >&2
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

# Mirrors the PostgreSQL of $PG_CONFIG under the directory $1, without any
# saga_ext that it has.  A server finds its files relative to its executable, so
# the programs are copied and the rest is linked.
mirror_postgresql() {
	local mirror=$1 bindir sharedir pkglibdir
	bindir=$("$PG_CONFIG" --bindir)
	sharedir=$("$PG_CONFIG" --sharedir)
	pkglibdir=$("$PG_CONFIG" --pkglibdir)
	[[ -x $bindir/postgres ]] || die "there is no PostgreSQL server in $bindir; run \"make packages\""

	mkdir -p "$mirror$bindir" "$mirror$sharedir/extension" "$mirror$pkglibdir"
	cp -R "$bindir/." "$mirror$bindir"
	local directory
	for directory in "$sharedir" "$sharedir/extension" "$pkglibdir"; do
		find "$directory/" -mindepth 1 -maxdepth 1 ! -name extension ! -name 'saga_ext*' \
			-exec ln -s -t "$mirror$directory" {} +
	done
}

# Builds the extension into a mirror under $scratch, and makes an empty cluster
# for servers to copy.  Scripts started from here on inherit both.
prepare_installation() {
	[[ -z ${SAGA_BINDIR:-} ]] || return 0

	local mirror=$scratch/installation
	mirror_postgresql "$mirror"
	build install DESTDIR="$mirror"
	give_to_server_user "$mirror"

	SAGA_BINDIR=$mirror$("$PG_CONFIG" --bindir)
	export SAGA_BINDIR SAGA_EMPTY_CLUSTER=$scratch/empty-cluster PATH=$SAGA_BINDIR:$PATH

	# No setting meant for a real server may reach a throwaway one's clients.
	local name
	for name in $(compgen -e PG); do
		[[ $name == PG_* ]] || unset "$name"
	done

	as_server_user initdb --pgdata="$SAGA_EMPTY_CLUSTER" --username=postgres --encoding=UTF8 \
		--locale=C --auth=trust --wal-segsize=1 --no-sync >/dev/null
}
