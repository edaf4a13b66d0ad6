# shellcheck shell=bash
# lab: timeout 1500
# lab: guests only
# Too slow for CI: test/lab/run build test/lab/slow/dead-host.sh
# Cuts the link under idle connections, with default settings, and holds them to the bounds in
# doc/reliability.md. Soft-iWARP's is the kernel's and not exact, so it gets two minutes more.
# shellcheck source=test/lab/outages.sh
. "$SOURCE/test/lab/outages.sh"

during cut_link idle-45 cma scm ucm
during cut_link idle-30 tcp

trap 'use_driver rxe; restore' EXIT
use_driver siw
during cut_link idle-1080 cma
