-- @MARK@
-- The hooks of burst_buffer/lua, for Slurm 22.05 and later. Returns them as a table, named without
-- "slurm_bb_". Later releases append arguments, which are nil on earlier ones.
--
-- The shell sees only numbers and the paths that Slurm chose. The program reads the job's text.

local PROGRAM = "@PROGRAM@"
local CONFIG = "@CONFIG@"
local PATH = "@PATH@"

local function quoted(word)
	return "'" .. word:gsub("'", "'\\''") .. "'"
end

-- An id as digits, or "-" for anything else.
local function id(value)
	if type(value) == "number" then
		value = string.format("%.0f", value)
	end
	return type(value) == "string" and value:match("^%d+$") or "-"
end

-- Returns the verdict (OK, BUSY or REFUSED) and its text. Lua 5.1 hides the exit status, and a
-- program that was killed must not pass for one that succeeded, so the verdict is the last line.
local function ask(...)
	local words = { "PATH=" .. quoted(PATH), "exec", quoted(PROGRAM), "--config", quoted(CONFIG), "slurm" }
	for _, word in ipairs({ ... }) do
		words[#words + 1] = quoted(word)
	end
	local pipe = assert(io.popen(table.concat(words, " ") .. " 2>&1 </dev/null"))
	local output = pipe:read("*a") or ""
	pipe:close()
	local text, verdict = output:match("^(.-)\n?shardstage%-verdict: (%u+)\n$")
	if not verdict then
		error("no answer from " .. PROGRAM .. ": " .. output:sub(1, 300):gsub("%c", " "), 0)
	end
	return verdict, text
end

local function wants_hold(job_script)
	local file = io.open(job_script)
	local found = false
	if file then
		for line in file:lines() do
			found = found or line:find("^#STAGE[^#]*%son%-error=hold") ~= nil
		end
		file:close()
	end
	return found
end

-- Runs a hook. If the program itself fails, the job goes on, unless strict_script says to hold it.
local function run(strict_script, ...)
	local worked, verdict, text = pcall(ask, ...)
	if not worked then
		slurm.log_error("shardstage: %s", (tostring(verdict):gsub("%%", "?")))
		local read, hold = pcall(wants_hold, strict_script)
		if strict_script and read and hold then
			return slurm.ERROR, tostring(verdict)
		end
	elseif verdict == "REFUSED" then
		return slurm.ERROR, text
	elseif verdict == "BUSY" then
		return slurm.SUCCESS, "BUSY"
	end
	return slurm.SUCCESS
end

local function array_of(job_info)
	local known, array = pcall(function()
		return job_info.array_job_id
	end)
	return known and id(array) ~= "0" and id(array) or "-"
end

local function nothing_to_do()
	return slurm.SUCCESS
end

local hooks = {
	pools = nothing_to_do,
	real_size = nothing_to_do,
	post_run = nothing_to_do,
}

function hooks.job_process(job_script, uid, gid)
	return run(nil, "bb-check", job_script, id(uid), id(gid))
end

function hooks.setup(job_id, uid, gid, _pool, _size, job_script, job_info)
	return run(job_script, "bb-setup", id(job_id), job_script, id(uid), id(gid), array_of(job_info))
end

function hooks.data_in(job_id, job_script)
	return run(job_script, "bb-data-in", id(job_id), job_script)
end

function hooks.test_data_in(job_id, job_script)
	return run(job_script, "bb-test-data-in", id(job_id), job_script)
end

function hooks.paths(job_id, job_script, path_file)
	local worked, verdict, text = pcall(ask, "bb-paths", id(job_id), job_script)
	if not worked or verdict ~= "OK" then
		text = "SHARDSTAGE_JOB=" .. id(job_id) .. "\nSHARDSTAGE_WARNING=" .. id(job_id)
			.. " nothing was staged: " .. tostring(worked and text or verdict):gsub("%c", " ")
	end
	local file = io.open(path_file, "a")
	if file then
		file:write(text, "\n")
		file:close()
	end
	return slurm.SUCCESS
end

function hooks.pre_run(job_id, job_script)
	return run(job_script, "bb-pre-run", id(job_id), job_script)
end

function hooks.data_out(job_id, job_script)
	return run(nil, "bb-data-out", id(job_id), job_script)
end

function hooks.test_data_out(job_id, job_script)
	return run(nil, "bb-test-data-out", id(job_id), job_script)
end

-- Slurm repeats a teardown that fails, so this one never does.
function hooks.job_teardown(job_id)
	run(nil, "bb-teardown", id(job_id))
	return slurm.SUCCESS
end

-- From 23.02 on, the caller's uid and gid come before the words that were typed.
function hooks.get_status(first, second, third)
	local worked, verdict, text = pcall(ask, "bb-status", id(first), id(second), id(third))
	return slurm.SUCCESS, (worked and text or tostring(verdict)) .. "\n"
end

return hooks
