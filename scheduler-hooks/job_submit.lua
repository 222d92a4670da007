-- @MARK@
slurm_job_submit = dofile("@DIR@/shardstage-job-submit.lua")

function slurm_job_modify()
	return slurm.SUCCESS
end
