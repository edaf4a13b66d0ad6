#!/bin/bash
# The example programs carry a line of text from client to server.
# shellcheck source=test/tools/common.sh
. "$SOURCE/test/tools/common.sh"

for example in rc ud; do
	start server "$BUILD/examples/$example" ofa-v2-shm
	will_say server listening
	run 0 "$BUILD/examples/$example" ofa-v2-shm localhost "hello, $example"
	ends server 0
	says server ": hello, $example$"
done
says client '^received: hello, ud$'

run 1 "$BUILD/examples/rc" ofa-v2-shm 127.0.0.1 'to nobody'
says client 'connect failed'
