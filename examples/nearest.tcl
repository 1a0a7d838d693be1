# Find the subsequence of numbers that is closest to a pattern, in data files on several hosts.
#
#     HOME$ clang --target=wasm32-wasi -O2 -I sdk/c examples/nearest.c -o nearest.wasm
#     HOME$ wayfare pack nearest.wasm -o nearest.wasm
#     HOST$ wayfare allow YOU read FOLDER
#     HOME$ wayfare run examples/nearest.tcl nearest.wasm "NUMBER..." HOST:FOLDER...
#
# A data file is named *.f64 and holds 64-bit little-endian floats, as `binary format q*` writes.
# A child written in C searches each directory on its host. This agent coordinates them: it sends the
# best distance so far to the others, which can then abandon most offsets early.

set MATCH 2
set BOUND 3

set collections [lassign $argv file pattern]
set pattern [regexp -all -inline {[^\s,]+} $pattern]
set are_numbers [lmap number $pattern {string is double -strict $number}]
if {$argc < 3 || $pattern eq "" || 0 in $are_numbers || [lsearch -not $collections ?*:?*] >= 0} {
    puts stderr {usage: wayfare run nearest.tcl nearest.wasm "NUMBER..." HOST:FOLDER...}
    exit 2
}
set channel [open $file rb]
set module [read $channel]
close $channel

set searchers {}
set failures {}
foreach collection $collections {
    regexp {^([^:]*):(.*)$} $collection -> host directory
    try {
        dict set searchers [agent_submit $host -language wasm -args [list $directory {*}$pattern] $module] $host
    } trap AGENT reason {
        lappend failures "$host: $reason"
    }
}

set matches {}
set bound Inf
while {[dict size $searchers] > 0} {
    set child [agent_receive code text]
    if {![dict exists $searchers $child]} continue
    set host [dict get $searchers $child]
    if {$code != $MATCH} {
        if {$code != 0} {lappend failures "$host: $text"}
        dict unset searchers $child
        continue
    }
    regexp {^(\S+) (\d+) (.*)$} $text -> squared_distance position path
    lappend matches [list $squared_distance $host:$path $position]
    if {$squared_distance < $bound} {
        set bound $squared_distance
        # The send fails if the child has just exited, which is harmless.
        foreach other [dict keys [dict remove $searchers $child]] {catch {agent_send $other $BOUND $bound}}
    }
}

if {[llength $matches] > 0} {
    lassign [lindex [lsort -real -index 0 [lsort -index 1 $matches]] 0] squared_distance location position
    puts "$location at $position, distance [format %.6g [expr {sqrt($squared_distance)}]]"
} elseif {[llength $failures] == 0} {
    error "no *.f64 file is as long as the pattern"
}
if {[llength $failures] > 0} {
    error "not searched:\n[join $failures \n]"
}
