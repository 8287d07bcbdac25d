@HEADER@

whatis(@SUMMARY@)
help(@SUMMARY@)
family("cudafix")

-- Edits a variable of flags. "drop", FLAG, OTHER replaces one; "ccbin", FLAG, "" drops every -ccbin and adds FLAG.
local function edit_flags(name, ...)
    local edits, flags = {...}, " " .. (os.getenv(name) or "") .. " "
    local others = flags
    for at = 1, #edits, 3 do
        local flag, other = edits[at + 1], edits[at + 2]
        if edits[at] == "drop" then
            local pattern = " " .. flag:gsub("%p", "%%%0") .. "%f[ ]"
            others = others:gsub(pattern, function() return other ~= "" and " " .. other or "" end)
        else
            for _, option in ipairs({"%-ccbin", "%-%-compiler%-bindir"}) do
                for _, value in ipairs({'[=%s]+"[^"]*"', "[=%s]+'[^']*'", "=%S*", "%s+%S+", "%f[%s]"}) do
                    others = others:gsub("%s" .. option .. value, "")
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

local function has(path, entry)
    return (":" .. path .. ":"):find(":" .. entry .. ":", 1, true)
end

-- A search path after one edit: "prepend" puts the entry first, "insert" ahead of the other or else last,
-- and "remove" puts the other in its place.
local function edited(path, edit, subject, other)
    local entries, is_placed = {edit == "prepend" and subject or nil}, edit == "prepend"
    if edit == "insert" and other ~= "" and not has(path, other) then return path end
    for entry in (path ~= "" and path .. ":" or ""):gmatch("([^:]*):") do
        if edit == "insert" and not is_placed then
            if entry == subject then return path end
            if entry == other and other ~= "" then entries[#entries + 1], is_placed = subject, true end
        end
        if entry ~= subject then
            entries[#entries + 1] = entry
        elseif edit == "remove" and other ~= "" then
            entries[#entries + 1] = other
        end
    end
    if edit == "insert" and not is_placed then entries[#entries + 1] = subject end
    return table.concat(entries, ":")
end

-- prepend_path serves for new entries alone. It cannot keep an entry's place, or give one back at unload.
local function edit_path(name, ...)
    local edits, now, mark = {...}, os.getenv(name) or "", "CUDAFIX_MODULE_" .. name
    local ours, earlier = os.getenv(mark), os.getenv(mark .. "_BEFORE") or ""
    if mode() ~= "unload" then
        ours, earlier = nil, now
        for at = 1, #edits, 3 do
            now = edited(now, edits[at], edits[at + 1], edits[at + 2])
            if ours or edits[at] == "insert" or has(earlier, edits[at + 1]) then ours = "=" .. now end
        end
    end
    if ours then
        setenv(mark, ours)
        setenv(mark .. "_BEFORE", earlier)
        if ours == "=" .. now then return pushenv(name, now ~= "" and now) end
        -- It was edited since. The earlier value would undo that, so only what we added goes.
        setenv("__LMOD_STACK_" .. name, "")
    end
    for at = 1, #edits, 3 do
        if edits[at] ~= "remove" and not (ours and has(earlier, edits[at + 1])) then
            prepend_path(name, edits[at + 1])
        end
    end
end

-- Names a folder in the cache of whoever loads this, unless the variable names one already.
local function cache_folder(name, below)
    local cache, mark = os.getenv("XDG_CACHE_HOME") or "", "CUDAFIX_MODULE_" .. name
    if not cache:find("^/") and (os.getenv("HOME") or ""):find("^/") then cache = os.getenv("HOME") .. "/.cache" end
    if cache:find("^/") and (os.getenv(mark) or (os.getenv(name) or "") == "") then
        setenv(mark, "1")
        setenv(name, cache .. "/" .. below)
    end
end

local function unset_until_unload(name)
    pushenv(name, false)
end

@SETTINGS@
