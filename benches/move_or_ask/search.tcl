# Finds the matching documents by one of three strategies. Prints the elapsed seconds and their size in bytes.
# It is run after library.tcl, whose procs the travelling agent uses where the documents are.

lassign $argv strategy server_agent directory code_bytes iteration_count slowdown

# Simulates a large program that the server has not cached.
set random [open /dev/urandom rb]
set code [read $random $code_bytes]
close $random

# Tests a document by its first line. `slowdown` multiplies the work to simulate a slower machine.
proc is_match {header {slowdown 1}} {
    for {set n [expr {$::iteration_count * $slowdown}]} {$n > 0} {incr n -1} {}
    string match wanted* $header
}

proc move {} {
    agent_jump far -wait
    set found [lmap {path header} [catalogue $::directory] {
        if {[is_match $header $::slowdown]} {fetch $path} else continue
    }]
    agent_jump near -wait
    return $found
}

proc ask {} {
    lmap {path header} [agent_call $::server_agent catalogue $::directory] {
        if {[is_match $header]} {agent_call $::server_agent fetch $path} else continue
    }
}

proc copy {} {
    lmap text [agent_call $::server_agent everything $::directory] {
        if {[is_match [string range $text 0 99]]} {set text} else continue
    }
}

set start [clock microseconds]
set found [$strategy]
puts "[expr {([clock microseconds] - $start) / 1e6}] [string length [join $found {}]]"
