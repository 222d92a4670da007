-- @MARK@
for name, hook in pairs(dofile("@DIR@/shardstage-burst-buffer.lua")) do
	_G["slurm_bb_" .. name] = hook
end
