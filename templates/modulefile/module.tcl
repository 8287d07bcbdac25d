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

# Edits a variable of flags. Each "drop FLAG" takes one out; "ccbin FLAG" drops every -ccbin and adds FLAG.
proc edit_flags {name args} {
    set flags " [value_of $name] "
    set others $flags
    foreach {edit flag} $args {
        if {$edit eq "drop"} {
            while {[string first " $flag " $others] >= 0} {set others [string map [list " $flag " " "] $others]}
        } else {
            regsub -all {\s(-ccbin|--compiler-bindir)[=\s]+("[^"]*"|'[^']*'|\S+)} $others "" others
            if {$flag ne ""} {append others "$flag "}
        }
    }
    # At unload the variable no longer shows that it was changed, so a mark does.
    if {$others ne $flags || [value_of CUDAFIX_MODULE_$name] ne ""} {
        setenv CUDAFIX_MODULE_$name 1
        assign $name [string trim $others]
    }
}

# Edits a search path. Each "prepend ENTRY {}" puts one first; "remove ENTRY OTHER" puts OTHER in its place.
# prepend-path serves unless an entry is there already: it cannot keep that one's place, or give it back.
proc edit_path {name args} {
    set now [value_of $name]
    set mark CUDAFIX_MODULE_$name
    set ours [value_of $mark]
    set earlier [value_of ${mark}_BEFORE]
    if {![module-info mode remove]} {
        set ours ""
        set earlier $now
        foreach {edit edited other} $args {
            set entries {}
            if {$edit eq "prepend"} {lappend entries $edited}
            foreach entry [split $now :] {
                if {$entry ne $edited} {lappend entries $entry} elseif {$other ne ""} {lappend entries $other}
            }
            set now [join $entries :]
            if {$ours ne "" || [lsearch -exact [split $earlier :] $edited] >= 0} {set ours "=$now"}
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
    foreach {edit edited other} $args {
        if {$edit eq "prepend" && ($ours eq "" || [lsearch -exact [split $earlier :] $edited] < 0)} {
            prepend-path $name $edited
        }
    }
}

@SETTINGS@
