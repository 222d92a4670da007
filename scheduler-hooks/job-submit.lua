-- @MARK@
-- Returns a function for slurm_job_submit that turns --dataset and --stage into a #STAGE line, so
-- that the job is staged while it is pending.

local function request_of(job_desc)
	for _, entry in pairs(job_desc.spank_job_env or {}) do
		-- Slurm may add the prefix before or after this script runs.
		local words = tostring(entry):gsub("^SPANK_", ""):match("^SHARDSTAGE=(.+)$")
		if words then
			return words
		end
	end
end

return function(job_desc)
	local words = request_of(job_desc)
	-- Slurm refuses root a burst buffer, so the prolog serves root's jobs.
	if not words or job_desc.user_id == 0 then
		return slurm.SUCCESS
	end
	-- The line becomes part of the job's script, and a client need not have run the plugin.
	if words:find("[^%w =,.@/_-]") then
		slurm.log_user("shardstage: --dataset or --stage has a character that no name or key has")
		return slurm.ERROR
	end
	local earlier = job_desc.burst_buffer
	job_desc.burst_buffer = (earlier and earlier ~= "" and earlier .. "\n" or "") .. "#STAGE " .. words
	return slurm.SUCCESS
end
