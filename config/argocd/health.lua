-- Argo CD's health check for MCPBackend. It needs none of the libraries that useOpenLibs adds.
local status = obj.status or {}

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function health(state, condition)
  return { status = state, message = condition.reason .. ": " .. (condition.message or "") }
end

local ready, exported = conditions.Ready, conditions.Exported
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for mcpadmit to see this generation." }
end
if ready.reason == "Suspended" then
  return health("Suspended", ready)
end
-- Ready is Unknown while Pending, Checking or Probing.
if ready.status == "Unknown" then
  return health("Progressing", ready)
end
if ready.status == "False" then
  return health("Degraded", ready)
end
if exported ~= nil and exported.status == "False" then
  return health("Degraded", exported)
end
return health("Healthy", ready)
