#!/bin/sh
# @MARK@
# Slurm's Prolog. Any status but 0 would drain the node.
PATH='@PATH@' '@PROGRAM@' --config '@CONFIG@' slurm prolog '@JOBS@'
exit 0
