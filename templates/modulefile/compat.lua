-- Puts the folder first only where the kernel's driver is of one of the branches and no GPU is of one of the models.
local function prepend_for_driver(name, folder, branches, witnesses, ...)
    local function first_line(path)
        local file = io.open(path)
        local line = file and (file:read("*l") or "")
        if file then file:close() end
        return line
    end
    local kernel, serves = first_line("/proc/driver/nvidia/version"), false
    if kernel then
        serves = (" " .. branches .. " "):find(" " .. (kernel:match("(%d+)%.") or "?") .. " ", 1, true)
    else
        for path in witnesses:gmatch("[^:]+") do serves = serves or isFile(path) end
    end
    if isDir("/proc/driver/nvidia/gpus") then
        for gpu in lfs.dir("/proc/driver/nvidia/gpus") do
            local line = first_line("/proc/driver/nvidia/gpus/" .. gpu .. "/information") or ""
            for _, model in ipairs({...}) do serves = serves and not line:find(model, 1, true) end
        end
    end
    if serves then prepend_path(name, folder) end
end
