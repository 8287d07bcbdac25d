@HEADER@

whatis(@SUMMARY@)
help(@SUMMARY@)
family("cudafix")

-- Edits a variable of flags. Each "drop FLAG" takes one out; "ccbin FLAG" drops every -ccbin and adds FLAG.
local function edit_flags(name, ...)
    local edits, flags = {...}, " " .. (os.getenv(name) or "") .. " "
    local others = flags
    for at = 1, #edits, 2 do
        local flag = edits[at + 1]
        if edits[at] == "drop" then
            local count
            repeat others, count = others:gsub(" " .. flag:gsub("%p", "%%%0") .. " ", " ") until count == 0
        else
            for _, option in ipairs({"%-ccbin", "%-%-compiler%-bindir"}) do
                for _, value in ipairs({'"[^"]*"', "'[^']*'", "%S+"}) do
                    others = others:gsub("%s" .. option .. "[=%s]+" .. value, "")
                end
            end
            if flag ~= "" then others = others .. flag .. " " end
        end
    end
    -- At unload the variable no longer shows that it was changed, so a mark does.
    if others ~= flags or os.getenv("CUDAFIX_MODULE_" .. name) then
        setenv("CUDAFIX_MODULE_" .. name, "1")
        local value = others:match("^%s*(.-)%s*$")
        pushenv(name, value ~= "" and value)
    end
end

-- Edits a search path. Each "prepend ENTRY ''" puts one first; "remove ENTRY OTHER" puts OTHER in its place.
-- prepend_path serves unless an entry is there already: it cannot keep that one's place, or give it back.
local function edit_path(name, ...)
    local edits, now, mark = {...}, os.getenv(name) or "", "CUDAFIX_MODULE_" .. name
    local function has(path, entry) return (":" .. path .. ":"):find(":" .. entry .. ":", 1, true) end
    local ours, earlier = os.getenv(mark), os.getenv(mark .. "_BEFORE") or ""
    if mode() ~= "unload" then
        local value, is_there = now, false
        for at = 1, #edits, 3 do
            local entries = {edits[at] == "prepend" and edits[at + 1] or nil}
            is_there = is_there or has(now, edits[at + 1])
            for entry in (value ~= "" and value .. ":" or ""):gmatch("([^:]*):") do
                if entry ~= edits[at + 1] then
                    entries[#entries + 1] = entry
                elseif edits[at + 2] ~= "" then
                    entries[#entries + 1] = edits[at + 2]
                end
            end
            value = table.concat(entries, ":")
        end
        ours, earlier = is_there and "=" .. value, now
        now = value
    end
    if ours then
        setenv(mark, ours)
        setenv(mark .. "_BEFORE", earlier)
        if ours == "=" .. now then return pushenv(name, now ~= "" and now) end
        -- It was edited since. The earlier value would undo that, so only what we added goes.
        setenv("__LMOD_STACK_" .. name, "")
    end
    for at = 1, #edits, 3 do
        if edits[at] == "prepend" and not (ours and has(earlier, edits[at + 1])) then
            prepend_path(name, edits[at + 1])
        end
    end
end

local function unset_until_unload(name)
    pushenv(name, false)
end

@SETTINGS@
