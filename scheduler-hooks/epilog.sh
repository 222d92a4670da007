#!/bin/sh
# @MARK@
# Slurm's Epilog. Any status but 0 would drain the node.
PATH='@PATH@' '@PROGRAM@' --config '@CONFIG@' slurm epilog '@JOBS@'
exit 0
