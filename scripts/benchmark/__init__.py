"""The parts of scripts/bench: running programs, the rows to measure, tables and plots."""
