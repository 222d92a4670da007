#!/bin/sh
# @MARK@
# Slurm's TaskProlog. It runs for every task of every job, so it starts nothing without a reason.
jobs='@JOBS@'
[ -e "$jobs/$SLURM_JOB_ID.$SLURMD_NODENAME" ] || [ "${SHARDSTAGE_JOB%% *}" = "$SLURM_JOB_ID" ] ||
	exit 0

unset LD_LIBRARY_PATH LD_PRELOAD # the job's own libraries may not suit the program
'@PROGRAM@' --config '@CONFIG@' slurm task-prolog "$jobs"
case $? in
0) ;;
75) exit 1 ;; # on-error=hold, for a job that Slurm could not hold
*) [ "${SLURM_LOCALID:-0}" != 0 ] ||
	echo "print shardstage: warning: cannot run shardstage on $SLURMD_NODENAME" ;;
esac
exit 0
