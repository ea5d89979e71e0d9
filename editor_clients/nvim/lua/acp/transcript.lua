-- A session's events as lines of text. It knows no buffer; it records which lines changed, for the view to copy.
local text = require("acp.text")

local LIVE_OUTPUT_LINES = 5
local LIVE_OUTPUT_BYTES = 4096
local DRAFT_LINE_BYTES = 200
local GUTTER = "  │ "
local MARKS = { ok = "✓", error = "✗", denied = "✗", detached = "→" }

---@class acp.Entry
---@field kind "user"|"text"|"reasoning"|"tool"|"draft"|"note"|"error"
---@field index integer
---@field seq integer
---@field lines string[]
---@field head integer the first line after the blank one that sets it apart
---@field clean integer how many of its first lines the view has as they are
---@field folded? boolean
---@field hidden? boolean by a rewind
---@field item? acp.Item
---@field message? acp.Message
---@field path? string of a draft
---@field output? string the end of a running command's output

---@class acp.Transcript
---@field entries acp.Entry[]
---@field open table<string, acp.Entry> by item id
---@field unstored table<string, acp.Entry> drafts and answers to side questions that are being written, by id
---@field told table<string, true> the ids of messages that have an entry
---@field first_changed integer no entry before this one differs from the view
---@field hidden acp.SeqRange[] the events that rewinds have taken out
---@field rewinds integer how often that has changed
local Transcript = {}
Transcript.__index = Transcript

---@return acp.Transcript
function Transcript.new()
  return setmetatable(
    { entries = {}, open = {}, unstored = {}, told = {}, first_changed = 1, hidden = {}, rewinds = 0 },
    Transcript
  )
end

---@param lines string[]
---@param prefix string
---@param body string?
---@return string[]
local function extend(lines, prefix, body)
  if body and body ~= "" then
    for _, line in ipairs(text.lines(text.chomp(body))) do
      lines[#lines + 1] = prefix .. line
    end
  end
  return lines
end

---@param item acp.Item
---@param output string?
---@return string[]
local function tool_lines(item, output)
  local title = text.one_line(item.label or item.title or "tool")
  -- Without colours, and with each state of a progress bar on a line of its own.
  local printed = (output or item.text or ""):gsub("\27%[[%d;?]*%a", ""):gsub("\r+\n?", "\n")
  if not item.outcome then
    local tail = extend({}, GUTTER, printed)
    return vim.list_extend({ "● " .. title }, tail, math.max(1, #tail - LIVE_OUTPUT_LINES + 1))
  end
  local lines = extend({ "" }, GUTTER, item.outcome == "ok" and item.diff or printed)
  local outcome = item.outcome == "ok" and "" or " · " .. item.outcome
  local size = #lines > 1 and " · " .. text.counted(#lines - 1, "line") or ""
  -- A summary stands in for `ok` and `error`. The other outcomes say more than it would.
  local summary = (item.outcome == "ok" or item.outcome == "error") and item.summary or ""
  if summary ~= "" then
    -- That of a command does not tell how much output is folded away.
    outcome, size = " · " .. text.one_line(summary), item.category == "command" and size or ""
  end
  lines[1] = ("%s %s%s%s"):format(MARKS[item.outcome] or "○", title, outcome, size)
  return lines
end

---@param entry acp.Entry
---@param clean integer
function Transcript:touch(entry, clean)
  entry.clean = math.min(entry.clean, clean)
  self.first_changed = math.min(self.first_changed, entry.index)
end

---@param entry acp.Entry
---@param body string[]
function Transcript:set(entry, body)
  local lines = vim.list_extend(#body > 0 and entry.head > 1 and { "" } or {}, body)
  local same = 0
  while same < #lines and lines[same + 1] == entry.lines[same + 1] do
    same = same + 1
  end
  entry.lines = lines
  self:touch(entry, same)
end

---@param event {seq?: integer}
---@param kind string
---@param body string[]
---@return acp.Entry
function Transcript:add(event, kind, body)
  local index = #self.entries
  while index > 0 and #self.entries[index].lines == 0 do
    index = index - 1
  end
  local last = self.entries[index]
  local joins = not last or ((kind == "tool" or kind == "draft") and last.kind == "tool")
  local entry = { kind = kind, index = #self.entries + 1, seq = event.seq or 0, lines = {}, clean = 0 }
  entry.head = joins and 1 or 2
  self.entries[entry.index] = entry
  self:set(entry, body)
  return entry
end

---Show an item whole: as it starts, as it ends, or as far as it had come when we attached.
---@param item acp.Item
function Transcript:replace(item)
  local entry = self.open[item.id]
  if not entry then
    return
  end
  entry.item = item
  if item.discarded then
    self:set(entry, {})
  elseif item.kind == "tool" then
    entry.output = not item.outcome and (item.text or ""):sub(-LIVE_OUTPUT_BYTES) or nil
    self:set(entry, tool_lines(item, entry.output))
  else
    local body = text.lines(item.text or "")
    self:set(entry, item.kind == "reasoning" and vim.list_extend({ "○ Thinking" }, body) or body)
  end
end

---@param entry acp.Entry
---@param more string
function Transcript:append(entry, more)
  if entry.kind == "tool" then
    entry.output = (entry.output .. more):sub(-LIVE_OUTPUT_BYTES)
    return self:set(entry, tool_lines(entry.item, entry.output))
  end
  local last = #entry.lines
  text.append(entry.lines, more)
  self:touch(entry, last - 1)
end

---@param draft acp.CallDraft
function Transcript:show_draft(draft)
  local tail, total = text.tail(draft.lines, LIVE_OUTPUT_LINES, DRAFT_LINE_BYTES)
  local lines = { ("✎ Drafting %s · %s"):format(text.one_line(draft.path or "a call"), text.counted(total, "line")) }
  for index, line in ipairs(tail) do
    lines[index + 1] = GUTTER .. line
  end
  self.unstored[draft.id] = self.unstored[draft.id] or self:add({}, "draft", {})
  self.unstored[draft.id].path = draft.path
  self:set(self.unstored[draft.id], lines)
end

---@param id string
function Transcript:drop_draft(id)
  if self.unstored[id] then
    self:set(self.unstored[id], {})
    self.unstored[id] = nil
  end
end

---No event repeats the question.
---@param question string
function Transcript:ask_aside(question)
  self:add({}, "user", extend({ "▌ You · on the side" }, "▌ ", question))
end

---A finished call that has no item of its own.
---@param event acp.Event
---@param item table
function Transcript:add_call(event, item)
  local entry = self:add(event, "tool", tool_lines(item))
  entry.item, entry.folded = item, true
end

---@param id string
---@return acp.Item?
function Transcript:item(id)
  for index = #self.entries, 1, -1 do
    local item = self.entries[index].item
    if item and item.id == id then
      return item
    end
  end
end

---The delivered messages that are in the conversation, newest first.
---@return acp.Message[]
function Transcript:messages()
  local found = {}
  for index = #self.entries, 1, -1 do
    found[#found + 1] = not self.entries[index].hidden and self.entries[index].message or nil
  end
  return found
end

---@type table<string, fun(transcript: acp.Transcript, event: acp.Event)>
local on = {}

function on.message(transcript, event)
  local message = event.message ---@type acp.Message
  if message.state == "expired" then
    transcript:add(event, "note", { "Expired unread: " .. text.one_line(text.words(message)) })
  elseif message.state == "delivered" and not transcript.told[message.id] then
    transcript.told[message.id] = true
    local head = (message.from and "Another agent" or "You") .. (message.lane == "steer" and " · steer" or "")
    local lines = extend({ "▌ " .. head }, "▌ ", text.words(message))
    for _, part in ipairs(select(2, text.split_input(message.input))) do
      lines[#lines + 1] = "▌ + " .. text.attachment(part)
    end
    transcript:add(event, "user", lines).message = message
  end
end

function on.itemStarted(transcript, event)
  transcript.open[event.item.id] = transcript:add(event, event.item.kind, {})
  transcript:replace(event.item)
end

function on.itemDelta(transcript, event)
  if transcript.open[event.itemId] then
    transcript:append(transcript.open[event.itemId], event.text)
  end
end

function on.itemEnded(transcript, event)
  local entry, item = transcript.open[event.item.id], event.item
  if entry then
    if item.kind ~= "tool" then
      item.text = text.chomp(item.text or "")
      item.discarded = item.discarded or item.text == ""
    end
    entry.folded = item.kind ~= "text"
    transcript:replace(item)
    transcript.open[item.id] = nil
  end
end

function on.turnEnded(transcript, event)
  local changed = #(event.changedFiles or {})
  if event.error then
    transcript:add(event, "error", extend({}, "", "Failed: " .. text.failure(event.error)))
    return
  end
  local parts = { event.outcome == "completed" and "Done" or "Interrupted" }
  parts[#parts + 1] = changed > 0 and text.counted(changed, "file") .. " changed" or nil
  parts[#parts + 1] = (event.costUsd or 0) > 0 and text.cost(event.costUsd) or nil
  if #parts > 1 or event.outcome == "interrupted" then
    transcript:add(event, "note", { table.concat(parts, " · ") })
  end
end

---Later calls may be shown by now, so the line names its own.
function on.commandDiff(transcript, event)
  local call = transcript:item(event.itemId)
  local label = "Changes from: " .. (call and (call.label or call.title) or "an earlier command")
  transcript:add_call(event, { label = label, outcome = "ok", summary = event.summary, diff = event.diff })
end

function on.userCommand(transcript, event)
  local ran = event.command
  if ran.state ~= "running" then
    local outcome = ran.exitCode == 0 and "ok" or "error"
    transcript:add_call(event, { label = "You ran " .. ran.command, outcome = outcome, text = ran.output })
  end
end

function on.aside(transcript, event)
  local id = event.asideId
  if event.failed then
    transcript:add({}, "error", extend({}, "", "No answer on the side: " .. event.text))
  else
    transcript.unstored[id] = transcript.unstored[id] or transcript:add({}, "text", { "> On the side", "" })
    transcript:append(transcript.unstored[id], event.text)
  end
  transcript.unstored[id] = not event.done and transcript.unstored[id] or nil
end

function on.proposal(transcript, event)
  transcript:add(event, "note", { "Proposed. :Agent proposal edits the plan, and :Agent proceed starts on it." })
end

function on.notice(transcript, event)
  transcript:add(
    event,
    "note",
    extend({}, "", event.text .. (event.needsTrust and "\nHere that is :Agent trust." or ""))
  )
end

function on.retry(transcript, event)
  transcript:add(
    event,
    "note",
    extend({}, "", ("Retry %d of %d: %s"):format(event.attempt, event.maxRetries, event.cause))
  )
end

function on.compacted(transcript, event)
  transcript:add(event, "note", extend({ "History compacted" }, GUTTER, event.summary)).folded = true
end

function on.findings(transcript, event)
  if event.unread then
    return
  end
  local lines = { "Review: " .. text.counted(#event.findings, "finding") }
  for _, finding in ipairs(event.findings) do
    extend(lines, GUTTER, ("%s:%d: %s"):format(finding.location.path, finding.location.line or 1, finding.text))
  end
  transcript:add(event, "note", lines)
end

---In an older log the event has no `hidden`. The status that follows the replay has.
function on.rewound(transcript, event)
  transcript:add(event, "note", { event.messageId and "Rewound" or "Rewind taken back" })
  transcript:hide(event.hidden or transcript.hidden)
end

---@param seq integer
---@return boolean
function Transcript:is_hidden(seq)
  return vim.iter(self.hidden):any(function(range)
    return range.first <= seq and seq <= range.last
  end)
end

---@param ranges acp.SeqRange[]
function Transcript:hide(ranges)
  if vim.deep_equal(ranges, self.hidden) then
    return
  end
  self.hidden, self.rewinds = ranges, self.rewinds + 1
  for _, entry in ipairs(self.entries) do
    entry.hidden = self:is_hidden(entry.seq)
  end
end

---@param event acp.Event
function Transcript:apply(event)
  if on[event.type] then
    on[event.type](self, event)
  end
end

return Transcript
