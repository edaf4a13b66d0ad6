#!/bin/bash
exec "$BUILD/test/verbs/fuzz_cma_header" "$SOURCE/test/verbs/corpus/cma_header"
