# search.c in Tcl, inside a proc and with braced expressions, so that tclsh compiles all of it.
proc find_nearest {series pattern} {
    set length [llength $pattern]
    set offset_count [expr {[llength $series] - $length + 1}]
    set best_offset -1
    set best_sum Inf
    for {set offset 0} {$offset < $offset_count} {incr offset} {
        set sum 0.0
        set index $offset
        foreach expected $pattern {
            set difference [expr {[lindex $series $index] - $expected}]
            set sum [expr {$sum + $difference * $difference}]
            if {$sum >= $best_sum} break
            incr index
        }
        if {$sum < $best_sum} {
            set best_sum $sum
            set best_offset $offset
        }
    }
    format "%d %.6f" $best_offset $best_sum
}

lassign $argv path length
binary scan [read [open $path rb]] q${length}q* pattern series
puts [find_nearest $series $pattern]
