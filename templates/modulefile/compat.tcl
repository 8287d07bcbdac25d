# Puts the folder first only where the kernel's driver is of one of the branches and no GPU is of one of the models.
proc prepend_for_driver {name folder branches witnesses args} {
    set serves 0
    if {[file readable /proc/driver/nvidia/version]} {
        regexp {(\d+)\.} [first_line /proc/driver/nvidia/version] -> serves
        set serves [expr {[lsearch -exact $branches $serves] >= 0}]
    } else {
        foreach path [split $witnesses :] {if {[file exists $path]} {set serves 1}}
    }
    foreach gpu [glob -nocomplain /proc/driver/nvidia/gpus/*/information] {
        foreach model $args {if {[string first $model [first_line $gpu]] >= 0} {set serves 0}}
    }
    if {$serves} {prepend-path $name $folder}
}
proc first_line {path} {
    if {[catch {open $path} file]} {return ""}
    gets $file line
    close $file
    return $line
}
