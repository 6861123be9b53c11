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
-- A sync wave would wait for ever on the health Suspended.
if ready.reason == "Suspended" then
  return health("Healthy", ready)
end
-- Ready is Unknown while Pending, Checking or Probing.
if ready.status == "Unknown" then
  return health("Progressing", ready)
end
if ready.status == "False" then
  -- Degraded fails a sync, so a server gets as long to start as a Deployment does by default.
  local tenMinutesAgo = os.date("!%Y-%m-%dT%H:%M:%SZ", os.time() - 600)
  local isRetrying = conditions.Reconciling ~= nil and conditions.Reconciling.reason == "Retrying"
  if isRetrying and (ready.lastTransitionTime or "") > tenMinutesAgo then
    return health("Progressing", ready)
  end
  return health("Degraded", ready)
end
if exported ~= nil and exported.status == "False" then
  return health("Degraded", exported)
end
return health("Healthy", ready)
