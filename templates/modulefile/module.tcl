#%Module1.0
@HEADER@

module-whatis @SUMMARY@
proc ModulesHelp {} {
    puts stderr @SUMMARY@
}
conflict cudafix

proc value_of {name} {
    if {[info exists ::env($name)]} {return $::env($name)}
}

# Sets a variable until unload, which gives the earlier value back.
proc assign {name value} {
    if {![llength [info commands pushenv]] || ([info exists ::ModuleTool] && $::ModuleTool eq "Modules")} {
        # Environment Modules has no pushenv before 5.1, and then cuts the earlier value at its first colon.
        set earlier [value_of CUDAFIX_MODULE_OLD_$name]
        if {![module-info mode remove]} {set earlier [value_of $name]}
        setenv CUDAFIX_MODULE_OLD_$name $earlier
        if {[module-info mode remove] && $earlier ne ""} {unsetenv $name $earlier} else {setenv $name $value}
        return
    }
    set earlier [array get ::env $name]
    pushenv $name $value
    # Lmod sets the variable while it still reads this file, and would then save our value as the earlier one.
    catch {set ::env($name) $value; unset ::env($name)}
    array set ::env $earlier
}

# Edits a variable of flags. "drop FLAG OTHER" replaces one; "ccbin FLAG {}" drops every -ccbin and adds FLAG.
proc edit_flags {name args} {
    set flags " [value_of $name] "
    set others $flags
    foreach {edit flag other} $args {
        if {$edit eq "drop"} {
            if {$other ne ""} {set other " $other"}
            regsub -all " [regsub -all {\W} $flag {\\&}](?= )" $others [string map {\\ \\\\ & \\&} $other] others
        } else {
            regsub -all {\s(-ccbin|--compiler-bindir)([=\s]+("[^"]*"|'[^']*')|=\S*|\s+\S+|(?=\s))} $others "" others
            if {$flag ne ""} {append others "$flag "}
        }
    }
    # At unload the variable no longer shows that it was changed, so a mark does.
    if {$others ne $flags || [value_of CUDAFIX_MODULE_$name] ne ""} {
        setenv CUDAFIX_MODULE_$name 1
        assign $name [string trim $others]
    }
}

# A search path after one edit: "prepend" puts the entry first, "insert" ahead of the other or else last,
# and "remove" puts the other in its place.
proc edited {path edit subject other} {
    set rest [split $path :]
    set entries {}
    if {$edit eq "insert"} {
        set at [expr {$other eq "" ? [llength $rest] : [lsearch -exact $rest $other]}]
        set entries [lrange $rest 0 [expr {$at - 1}]]
        if {$at < 0 || [lsearch -exact $entries $subject] >= 0} {return $path}
        set rest [lrange $rest $at end]
    }
    if {$edit ne "remove"} {lappend entries $subject}
    foreach entry $rest {
        if {$entry ne $subject} {
            lappend entries $entry
        } elseif {$edit eq "remove" && $other ne ""} {
            lappend entries $other
        }
    }
    return [join $entries :]
}

# Names a folder in the cache of whoever loads this, unless the variable names one already.
proc cache_folder {name below} {
    set cache [value_of XDG_CACHE_HOME]
    if {![string match /* $cache] && [string match /* [value_of HOME]]} {set cache [value_of HOME]/.cache}
    if {[string match /* $cache] && ([value_of CUDAFIX_MODULE_$name] ne "" || [value_of $name] eq "")} {
        setenv CUDAFIX_MODULE_$name 1
        setenv $name $cache/$below
    }
}

proc has {path entry} {
    return [expr {[string first ":$entry:" ":$path:"] >= 0}]
}

# prepend-path serves for new entries alone. It cannot keep an entry's place, or give one back at unload.
proc edit_path {name args} {
    set now [value_of $name]
    set mark CUDAFIX_MODULE_$name
    set ours [value_of $mark]
    set earlier [value_of ${mark}_BEFORE]
    if {![module-info mode remove]} {
        set ours ""
        set earlier $now
        foreach {edit entry other} $args {
            set now [edited $now $edit $entry $other]
            if {$ours ne "" || $edit eq "insert" || [has $earlier $entry]} {set ours "=$now"}
        }
    }
    if {$ours ne ""} {
        setenv $mark $ours
        setenv ${mark}_BEFORE $earlier
        if {$ours eq "=$now"} {return [assign $name $now]}
        # It was edited since. The earlier value would undo that, so only what we added goes.
        setenv __LMOD_STACK_$name ""
        setenv CUDAFIX_MODULE_OLD_$name ""
    }
    foreach {edit entry other} $args {
        if {$edit ne "remove" && !($ours ne "" && [has $earlier $entry])} {prepend-path $name $entry}
    }
}

@SETTINGS@
