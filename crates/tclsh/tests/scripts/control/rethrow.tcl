# recapture: 50
# An error that is rethrown keeps the line that it was caught with, inside every control structure.
set wrappers {
    plain {@}
    if {if {$x} {\n@\n}}
    else {if {!$x} {\n} else {\n@\n}}
    switch {switch $x {\n0 {}\n1 {\n@\n}\n}}
    switch-glob {switch -glob -- $x {\n0 -\n1* {\n@\n}\n}}
    switch-regexp {switch -regexp -- $x {\n0 {}\n1 {\n@\n}\n}}
    switch-nocase {switch -nocase -- $x {\n0 {}\n1 {\n@\n}\n}}
    switch-words {switch -- $x 0 {\n} 1 {\n@\n}}
    foreach {foreach i {1} {\n@\n}}
    lmap {lmap i {1} {\n@\n}}
    while {while 1 {\n@\n}}
    for {for {} 1 {} {\n@\n}}
    dict-for {dict for {k v} {a b} {\n@\n}}
    dict-with {set d {a b}; dict with d {\n@\n}}
    try {try {\n@\n}}
    try-finally {try {\n@\n} finally {\nset y 1\n}}
    try-trap {try {\n@\n} trap OTHER {} {\n}}
    handler {try {\nerror first\n} on error {} {\n@\n}}
    finally {try {\n} finally {\n@\n}}
    eval {eval {\n@\n}}
    uplevel {uplevel 0 {\n@\n}}
    catch {catch {\n@\n} message options\nreturn -options $options $message}
    nested {foreach i {1} {\nif {$x} {\nswitch $x {\n1 {\n@\n}}}}}
}
set rethrows {
    {return -options $options $message}
    {return -options $options -errorline 40 $message}
    {return {*}$options $message}
    {dict incr options -level; return -options $options $message}
    {return -level 0 -code error -errorinfo given -errorline 9 $message}
    {rethrow $options $message}
    {error $message}
}
proc rethrow {options message} {return -options $options $message}
proc fail {} {
    error boom
}

# Prints the lines that the trace of `script` names, and the length of the trace.
proc report {label script} {
    catch {uplevel 1 $script} message options
    set trace [dict get $options -errorinfo]
    puts "$label: [dict get $options -errorline] [regexp -all -inline {line \d+} $trace] [string length $trace]"
}

set x 1
foreach {name wrapper} $wrappers {
    foreach rethrow $rethrows {
        set body "\n\ncatch {\nfail\n} message options\n\n[string map [list @ $rethrow {\n} \n] $wrapper]\n"
        proc run x $body
        report "$name, $rethrow, in a procedure" {run 1}
        report "$name, $rethrow, in eval" {eval $body}
    }
}

# Without -errorline, the line is that of the last error that was caught.
proc run x {
    catch {
        fail
    } message
    if {$x} {
        error $message $::errorInfo
    }
}
report "error with a trace" {run 1}
